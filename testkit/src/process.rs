//! Runs a program to its end, within a time limit, so that a hang fails one test and shows its output.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

const DEFAULT_LIMIT: Duration = Duration::from_secs(600);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl fmt::Display for Finished {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}\n{}\n--- stdout\n{}--- stderr\n{}", self.command, self.status, self.stdout, self.stderr)
    }
}

pub trait RunExt {
    /// Kills the program and its children when `limit` is over.
    fn finish_within(&mut self, limit: Duration) -> Finished;

    fn finish(&mut self) -> Finished {
        self.finish_within(DEFAULT_LIMIT)
    }

    /// Panics unless the program exits with 0.
    #[track_caller]
    fn succeed(&mut self) -> Finished {
        let finished = self.finish();
        assert!(finished.status.success(), "{finished}");
        finished
    }
}

impl RunExt for Command {
    fn finish_within(&mut self, limit: Duration) -> Finished {
        let command = format!("{self:?}");
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().expect("cannot create a temporary file"));
        let shared = |file: &File| file.try_clone().expect("cannot share a file");
        self.stdin(Stdio::null()).stdout(shared(&stdout)).stderr(shared(&stderr)).process_group(0);
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        let start = Instant::now();
        while child.try_wait().expect("cannot wait").is_none() {
            if start.elapsed() > limit {
                // SAFETY: the group is the child's own, and the child is not yet waited for.
                unsafe { libc::kill(-(child.id() as i32), libc::SIGKILL) };
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Finished { status: child.wait().expect("cannot wait"), stdout: text(stdout), stderr: text(stderr), command }
    }
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("cannot read a temporary file");
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Runs a command with its output on the terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let shown = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let status = command.status().with_context(|| format!("cannot start `{shown}`"))?;
    ensure!(status.success(), "`{shown}` failed with {status}");
    Ok(())
}

/// The command lines of the living processes that were started with `variable`, a `NAME=value` that marks a test's own.
pub fn processes_with(variable: &str) -> Vec<String> {
    let marked = |process: std::fs::DirEntry| {
        let read = |name| std::fs::read(process.path().join(name)).ok();
        read("environ")?.split(|&byte| byte == 0).find(|line| *line == variable.as_bytes())?;
        Some(String::from_utf8_lossy(&read("cmdline")?).replace('\0', " "))
    };
    std::fs::read_dir("/proc").expect("cannot list /proc").flatten().filter_map(marked).collect()
}
