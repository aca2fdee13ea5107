//! When HIP must no longer be called.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A call that takes longer is stuck, and exit must not hang with it.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static ABANDONED: AtomicBool = AtomicBool::new(false);
static CLOSED: AtomicBool = AtomicBool::new(false);
static CALLS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);

/// From now on objects are leaked instead of released. HIP's releases wait for the GPU, which never ends after a fault.
pub fn abandon() {
    ABANDONED.store(true, Ordering::Relaxed);
}

pub(super) fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::Relaxed) || crate::is_process_ending()
}

/// Must come before HIP's exit handlers, which would crash any thread that is in HIP or enters it later.
///
/// `is_busy` waits, until the time that it is given, for the calls that are not counted here. It says whether one of
/// those or any work is still under way.
pub fn close(is_busy: impl FnOnce(Instant) -> bool) {
    abandon();
    CLOSED.store(true, Ordering::SeqCst);
    let deadline = Instant::now() + EXIT_PATIENCE;
    let is_busy = is_busy(deadline);
    while CALLS_IN_PROGRESS.load(Ordering::SeqCst) > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
    // HIP on Windows tears nothing down.
    if cfg!(unix) && (is_busy || CALLS_IN_PROGRESS.load(Ordering::SeqCst) > 0 || super::fault().is_some()) {
        #[cfg(unix)]
        skip_teardown();
    }
}

/// HIP's exit handler waits for the GPU, for ever after a fault, where CUDA waits for nothing. It does nothing in the
/// child of a fork, which it recognises by the process id.
#[cfg(unix)]
fn skip_teardown() {
    extern "C" fn another_process() -> libc::pid_t {
        0
    }
    // SAFETY: the replacement has the type of `getpid`.
    unsafe { crate::platform::redirect_import(super::inside_hip(), c"getpid", another_process as *const ()) };
}

pub(super) fn unless_closed(call: impl FnOnce() -> u32) -> u32 {
    CALLS_IN_PROGRESS.fetch_add(1, Ordering::SeqCst);
    let status = unless_closed_uncounted(call);
    CALLS_IN_PROGRESS.fetch_sub(1, Ordering::Release);
    status
}

#[inline(always)]
pub(super) fn unless_closed_uncounted(call: impl FnOnce() -> u32) -> u32 {
    if CLOSED.load(Ordering::SeqCst) || crate::is_process_ending() { super::ffi::ERROR_DEINITIALIZED } else { call() }
}
