//! The host's side: starts workers when they are needed, at most one for each core, and reuses them.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;

use super::protocol::{self, Job, Request, Settings};
use super::{Backend, SUBCOMMAND};
use crate::key::Key;
use crate::{Error, ErrorKind, PtxSet};

const NOTICE_AFTER: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Pool {
    command: PathBuf,
    settings: Settings,
    timeout: Duration,
    state: Mutex<State>,
    worker_returned: Condvar,
}

struct State {
    idle: Vec<Worker>,
    free_cores: usize,
}

/// Closing the socket ends the worker.
struct Worker {
    socket: UnixStream,
    loaded_ptx: Option<Key>,
}

impl Pool {
    pub fn new(command: PathBuf, backend: Backend, dump_folder: Option<PathBuf>) -> Self {
        let timeout = std::env::var("CUDA_SHIM_COMPILE_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
        Self {
            command,
            settings: Settings { backend, dump_folder: dump_folder.map(PathBuf::into_os_string) },
            timeout: timeout.map_or(DEFAULT_TIMEOUT, Duration::from_secs),
            state: Mutex::new(State {
                idle: Vec::new(),
                free_cores: std::thread::available_parallelism().map_or(1, usize::from),
            }),
            worker_returned: Condvar::new(),
        }
    }

    pub fn run<T: DeserializeOwned>(&self, ptx: &PtxSet, job: &Job) -> Result<T, Error> {
        let idle = self.take_core(ptx.key());
        let mut survivor = None;
        let outcome = idle.map_or_else(|| self.start(), Ok).and_then(|mut worker| {
            let outcome = worker
                .run(ptx, job, self.timeout)
                .unwrap_or_else(|cause| Err(ErrorKind::CompilerFailed.because(cause)));
            match outcome {
                // That worker is dead, dying or in an unknown state.
                Err(error) if error.kind.is_of_the_compiler() => {
                    Err(Error { cause: format!("{job} failed: {}", error.cause), ..error })
                }
                outcome => {
                    survivor = Some(worker);
                    outcome
                }
            }
        });
        let mut state = self.state.lock();
        state.free_cores += 1;
        state.idle.extend(survivor);
        self.worker_returned.notify_one();
        outcome
    }

    /// Waits for a core, and prefers an idle worker that has this PTX.
    fn take_core(&self, ptx: Key) -> Option<Worker> {
        let mut state = self.state.lock();
        self.worker_returned.wait_while(&mut state, |state| state.free_cores == 0);
        state.free_cores -= 1;
        // An idle worker has something to say only if it was killed.
        state.idle.retain(|worker| !worker.answers_within(Duration::ZERO));
        let best = state.idle.iter().position(|worker| worker.loaded_ptx == Some(ptx)).unwrap_or(0);
        (best < state.idle.len()).then(|| state.idle.remove(best))
    }

    fn start(&self) -> Result<Worker, Error> {
        tracing::info!("starting a worker");
        let start = || -> io::Result<Worker> {
            let (socket, workers_end) = UnixStream::pair()?;
            let mut launcher = Command::new(&self.command)
                .arg(SUBCOMMAND)
                .env_remove("LD_PRELOAD")
                .env("AMD_COMGR_CACHE", "0")
                .stdin(OwnedFd::from(workers_end))
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            // It forks and exits at once. The wait fails, harmlessly, in a host that ignores SIGCHLD.
            launcher.wait().ok();
            protocol::send(&socket, &env!("TRANSLATOR_ID"))?;
            protocol::send(&socket, &self.settings)?;
            Ok(Worker { socket, loaded_ptx: None })
        };
        start()
            .map_err(|cause| ErrorKind::NoCompiler.because(format!("cannot start {}: {cause}", self.command.display())))
    }
}

impl Worker {
    fn run<T: DeserializeOwned>(&mut self, ptx: &PtxSet, job: &Job, timeout: Duration) -> io::Result<Result<T, Error>> {
        let is_new = self.loaded_ptx.replace(ptx.key()) != Some(ptx.key());
        let sent = protocol::send(
            &self.socket,
            &Request { ptx: is_new.then_some(Cow::Borrowed(ptx)), job: Cow::Borrowed(job) },
        );
        if !self.answers_within(NOTICE_AFTER.min(timeout)) {
            if io::stderr().is_terminal() {
                writeln!(io::stderr(), "cuda-shim: {job}; later runs will not wait for this").ok();
            }
            if !self.answers_within(timeout.saturating_sub(NOTICE_AFTER)) {
                let seconds = timeout.as_secs();
                return Err(io::Error::other(format!(
                    "it took over {seconds} s, the limit in CUDA_SHIM_COMPILE_TIMEOUT"
                )));
            }
        }
        // A worker that hung up before the request was sent may have said why.
        protocol::receive(&self.socket).map_err(|unanswered| sent.err().unwrap_or(unanswered))
    }

    fn answers_within(&self, patience: Duration) -> bool {
        let start = Instant::now();
        loop {
            let mut watched = libc::pollfd { fd: self.socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            let milliseconds = patience.saturating_sub(start.elapsed()).as_millis().try_into().unwrap_or(i32::MAX);
            // SAFETY: one descriptor is passed, and it is open.
            let ready = unsafe { libc::poll(&mut watched, 1, milliseconds) };
            if ready >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return ready != 0;
            }
        }
    }
}
