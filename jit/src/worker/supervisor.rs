//! The life of a worker.
//!
//! The process that the host starts forks and exits, so the host has no child to trip over in its own `wait`.
//! The supervisor that remains forks the compiling process, kills it when the host hangs up, reports its death
//! to the host, and removes its files.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use super::{protocol, server};
use crate::ErrorKind;

const LOG_NAME: &str = "stderr.log";
const LOG_LINES: usize = 20;

/// Serves the host at the other end of standard input.
///
/// # Safety
/// The process must have one thread, and no use for any descriptor but the standard ones.
pub unsafe fn main() -> io::Result<()> {
    // SAFETY: the caller vouches for both. A session of its own keeps the terminal's signals away.
    unsafe {
        close_inherited_descriptors()?;
        if fork()? != 0 {
            return Ok(());
        }
        libc::setsid();
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    std::env::set_current_dir("/")?;
    let host = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // SAFETY: there is still one thread.
    let cause = match unsafe { supervise(&host) } {
        Ok(None) => return Ok(()),
        Ok(Some(last_words)) => ErrorKind::CompilerFailed.because(last_words),
        Err(cause) => ErrorKind::NoCompiler.because(format!("the worker cannot start: {cause}")),
    };
    protocol::send(&host, &Err::<(), _>(cause))
}

/// Returns how the compiling process died, unless the host left first.
unsafe fn supervise(host: &UnixStream) -> io::Result<Option<String>> {
    // comgr writes temporary files, and needs a folder even if `TMPDIR` names none.
    let make_folder = |parent: &Path| tempfile::Builder::new().prefix("cuda-shim-").tempdir_in(parent);
    let folder = make_folder(&std::env::temp_dir()).or_else(|_| make_folder(Path::new("/tmp")))?;
    let log = File::create(folder.path().join(LOG_NAME))?;
    // The pipe hangs up when the compiling process ends, however it does.
    let (life_sign, childs_end) = io::pipe()?;
    // SAFETY: there is one thread, so the child may do anything, and change its environment.
    let child = unsafe {
        let child = fork()?;
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::setpgid(0, 0);
            libc::dup2(log.as_raw_fd(), libc::STDERR_FILENO);
            std::env::set_var("TMPDIR", folder.path());
            libc::_exit(server::serve(host).into());
        }
        child
    };
    drop(childs_end);

    let watch = |fd, events| libc::pollfd { fd, events, revents: 0 };
    let mut watched = [watch(host.as_raw_fd(), libc::POLLRDHUP), watch(life_sign.as_raw_fd(), libc::POLLIN)];
    let mut status = 0;
    // SAFETY: both descriptors are open, and `child` is ours and not yet waited for.
    unsafe {
        while libc::poll(watched.as_mut_ptr(), 2, -1) < 0 {}
        libc::kill(-child, libc::SIGKILL);
        libc::kill(child, libc::SIGKILL);
        libc::waitpid(child, &mut status, 0);
    }
    if watched[0].revents != 0 {
        return Ok(None);
    }
    let log = String::from_utf8_lossy(&fs::read(folder.path().join(LOG_NAME))?).into_owned();
    let log = log.lines().take(LOG_LINES).collect::<Vec<_>>().join("\n");
    Ok(Some(format!("the compiler ended with {}\n{log}", ExitStatus::from_raw(status))))
}

unsafe fn fork() -> io::Result<libc::pid_t> {
    // SAFETY: the callers have one thread.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(pid),
    }
}

/// A pipe of the host's that stayed open here would keep its reader waiting.
unsafe fn close_inherited_descriptors() -> io::Result<()> {
    let open: Vec<i32> =
        fs::read_dir("/proc/self/fd")?.filter_map(|fd| fd.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns them.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
