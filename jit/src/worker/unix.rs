//! The life of a worker on Linux. `windows.rs` has the same items.
//!
//! The process that the host starts forks and exits, so the host has no child to trip over in its own `wait`.
//! The supervisor that remains forks the compiling process. Both talk to the host over one socket.

use std::fs;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::workspace::{End, Workspace, supervise_in_workspace};
use super::{SUBCOMMAND, server};

/// For a dismissed supervisor to exit.
const REAPING_PATIENCE: Duration = Duration::from_secs(2);
const KEPT_HEAP_BYTES: libc::c_int = 32 << 20;

pub type Channel = UnixStream;

/// The host's end. Dropping it ends the worker.
pub struct Connection {
    pub channel: Channel,
    supervisors_group: libc::pid_t,
}

impl Connection {
    /// No read or write waits longer than `timeout`.
    pub fn start(command: &Path, timeout: Duration) -> io::Result<Self> {
        // A host that has closed a standard descriptor would print into the socket. A copy never gets such a number.
        let (channel, workers_end) =
            UnixStream::pair().and_then(|(ours, workers)| Ok((ours.try_clone()?, workers.try_clone()?)))?;
        channel.set_read_timeout(Some(timeout))?;
        channel.set_write_timeout(Some(timeout))?;
        let mut launcher = Command::new(command)
            .arg(SUBCOMMAND)
            .env_remove("LD_PRELOAD")
            .stdin(OwnedFd::from(workers_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        // It forks and exits at once. The wait fails, harmlessly, in a host that ignores SIGCHLD or got there first.
        launcher.wait().ok();
        Ok(Self { channel, supervisors_group: launcher.id() as libc::pid_t })
    }

    /// The worker's end counts as an answer.
    pub fn answers_within(&self, patience: Duration) -> bool {
        let start = Instant::now();
        loop {
            let milliseconds = patience.saturating_sub(start.elapsed()).as_millis().try_into().unwrap_or(i32::MAX);
            // SAFETY: one descriptor is passed, and it is open.
            let ready = unsafe { libc::poll(&mut watch(self.channel.as_raw_fd(), libc::POLLIN), 1, milliseconds) };
            if ready >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return ready != 0;
            }
        }
    }

    /// Ends the worker, whose last words can still be read.
    pub fn hang_up(&mut self) {
        self.channel.shutdown(Shutdown::Write).ok();
    }
}

/// A container's first process adopts the supervisor, which would stay a zombie.
impl Drop for Connection {
    fn drop(&mut self) {
        let mut is_subreaper: libc::c_int = 0;
        // SAFETY: the result goes to a local.
        unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &raw mut is_subreaper) };
        if is_subreaper == 0 && std::process::id() != 1 {
            return;
        }
        self.channel.shutdown(Shutdown::Both).ok();
        let start = Instant::now();
        // SAFETY: it takes only numbers, and no child of the host's own is in that group.
        while unsafe { libc::waitpid(-self.supervisors_group, std::ptr::null_mut(), libc::WNOHANG) } == 0
            && start.elapsed() < REAPING_PATIENCE
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Serves the host at the other end of standard input.
///
/// # Safety
/// The process must have one thread, and no use for any descriptor but the standard ones.
pub unsafe fn main() -> io::Result<()> {
    shed_inherited_descriptors()?;
    // SAFETY: there is one thread.
    let host_process = unsafe {
        // A group of its own keeps the terminal's signals away. A session would also escape the host's `nice`, since
        // Linux shares the CPU among sessions first.
        libc::setpgid(0, 0);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        // A child that the host forked keeps the socket open beyond the host's end. Before Linux 5.3 this gives -1,
        // which `poll` passes over.
        let host_process = libc::syscall(libc::SYS_pidfd_open, libc::getppid(), 0) as RawFd;
        if fork()? != 0 {
            return Ok(());
        }
        host_process
    };
    std::env::set_current_dir("/")?;
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // SAFETY: there is still one thread.
    supervise_in_workspace(&host, |workspace| unsafe { supervise(&host, host_process, workspace) });
    Ok(())
}

/// # Safety
/// The process must have one thread.
unsafe fn supervise(host: &Channel, host_process: RawFd, workspace: &Workspace) -> io::Result<End> {
    let log = workspace.create_log()?;
    // The pipe hangs up when the compiling process ends, however it does.
    let (life_sign, childs_end) = io::pipe()?;
    // SAFETY: there is one thread, so the child may do anything, and change its environment.
    let child = unsafe {
        let child = fork()?;
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::setpgid(0, 0);
            libc::dup2(log.as_raw_fd(), libc::STDERR_FILENO);
            for (name, value) in workspace.environment() {
                value.map_or_else(|| std::env::remove_var(name), |value| std::env::set_var(name, value));
            }
            limit_resources(workspace.memory_limit_bytes());
            // Each compile would otherwise give its pages back, and the next would fault them in again.
            libc::mallopt(libc::M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
            libc::mallopt(libc::M_MMAP_THRESHOLD, KEPT_HEAP_BYTES);
            libc::_exit(server::serve(host).into());
        }
        child
    };
    drop(childs_end);
    workspace.remove_abandoned_ones();

    let mut watched = [
        watch(life_sign.as_raw_fd(), libc::POLLIN),
        watch(host.as_raw_fd(), libc::POLLRDHUP),
        watch(host_process, libc::POLLIN),
    ];
    let mut status = 0;
    // SAFETY: the count is the array's, and `child` is ours and not yet waited for.
    unsafe {
        while libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, -1) < 0 {}
        libc::kill(-child, libc::SIGKILL);
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, &mut status, 0);
    }
    let has_host_left = watched[1..].iter().any(|sign| sign.revents != 0);
    Ok(if has_host_left { End::Dismissed } else { End::Died(ExitStatus::from_raw(status)) })
}

/// A crash leaves no core file, and a machine that runs out of memory kills this process before the host.
fn limit_resources(memory_bytes: u64) {
    for (resource, most) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_DATA, memory_bytes)] {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls take a local.
        unsafe {
            if libc::getrlimit(resource, &mut limit) == 0 && limit.rlim_cur > most {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, ..limit });
            }
        }
    }
    fs::write("/proc/self/oom_score_adj", "1000").ok();
}

pub fn machine_memory_bytes() -> u64 {
    // SAFETY: it takes only a number.
    let [pages, page_bytes] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    pages.max(0) as u64 * page_bytes.max(0) as u64
}

/// For temporary files, if the usual folder cannot be used.
pub fn spare_folders() -> Vec<PathBuf> {
    vec!["/tmp".into(), "/dev/shm".into()]
}

/// The file that this process's standard error goes to.
pub fn own_log() -> io::Result<fs::File> {
    Ok(io::stderr().as_fd().try_clone_to_owned()?.into())
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL)
}

fn watch(fd: RawFd, events: libc::c_short) -> libc::pollfd {
    libc::pollfd { fd, events, revents: 0 }
}

unsafe fn fork() -> io::Result<libc::pid_t> {
    // SAFETY: the callers have one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(pid),
    }
}

/// A pipe of the host's that stayed open here would keep its reader waiting. Closing it outright is not safe, since it
/// cannot be told from a descriptor of the loader's own, such as the log of `LD_DEBUG_OUTPUT`, whose number would be
/// reused for the socket. So the process starts again without any, and the loader opens its own anew.
fn shed_inherited_descriptors() -> io::Result<()> {
    const HAS_RESTARTED: &str = "CUDA_SHIM_WORKER_HAS_RESTARTED";
    if std::env::var_os(HAS_RESTARTED).is_some() {
        return Ok(());
    }
    let mut open: Vec<RawFd> =
        fs::read_dir("/proc/self/fd")?.filter_map(|fd| fd.ok()?.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: it takes only numbers. It fails for the descriptor of the listing itself, which is closed by now.
    open.retain(|&fd| fd > libc::STDERR_FILENO && unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) } == 0);
    if open.is_empty() {
        return Ok(());
    }
    Err(Command::new(std::env::current_exe()?).arg(SUBCOMMAND).env(HAS_RESTARTED, "1").exec())
}
