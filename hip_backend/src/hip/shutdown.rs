//! When HIP must no longer be called.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

/// A call that takes longer is stuck, and exit must not hang with it.
pub const EXIT_PATIENCE: Duration = Duration::from_secs(2);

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
pub fn close() {
    abandon();
    CLOSED.store(true, Ordering::SeqCst);
    let start = Instant::now();
    while CALLS_IN_PROGRESS.load(Ordering::SeqCst) > 0 && start.elapsed() < EXIT_PATIENCE {
        std::thread::sleep(Duration::from_micros(200));
    }
}

pub(super) fn unless_closed(call: impl FnOnce() -> u32) -> u32 {
    CALLS_IN_PROGRESS.fetch_add(1, Ordering::SeqCst);
    let is_closed = CLOSED.load(Ordering::SeqCst) || crate::is_process_ending();
    let status = if is_closed { super::ffi::ERROR_DEINITIALIZED } else { call() };
    CALLS_IN_PROGRESS.fetch_sub(1, Ordering::Release);
    status
}
