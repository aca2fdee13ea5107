//! When HIP must no longer be called.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::Device;

/// A call that takes longer is stuck, and exit must not hang with it.
pub const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static ABANDONED: AtomicBool = AtomicBool::new(false);
static CLOSED: AtomicBool = AtomicBool::new(false);
static CALLS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
/// A bit for each device. A query of an unused null stream would have HIP create it, which takes long.
static USED_NULL_STREAMS: AtomicU64 = AtomicU64::new(0);

/// From now on objects are leaked instead of released. HIP's releases wait for the GPU, which never ends after a fault.
pub fn abandon() {
    ABANDONED.store(true, Ordering::Relaxed);
}

pub(super) fn is_abandoned() -> bool {
    ABANDONED.load(Ordering::Relaxed) || crate::is_process_ending()
}

/// Must come before HIP's exit handlers, which would crash any thread that is in HIP or enters it later.
///
/// `is_held_up` says that a call which is not counted here has not returned.
pub fn close(is_held_up: bool) {
    abandon();
    CLOSED.store(true, Ordering::SeqCst);
    let start = Instant::now();
    while CALLS_IN_PROGRESS.load(Ordering::SeqCst) > 0 && start.elapsed() < EXIT_PATIENCE {
        std::thread::sleep(Duration::from_micros(200));
    }
    // A call that is held up has the lock that a query needs. HIP on Windows tears nothing down.
    let is_held_up = is_held_up || CALLS_IN_PROGRESS.load(Ordering::SeqCst) > 0;
    if cfg!(unix) && (is_held_up || super::fault().is_some() || has_pending_work()) {
        #[cfg(unix)]
        skip_teardown();
    }
}

#[inline]
pub(super) fn note_null_stream(device: Device) {
    let bit = 1 << (device.ordinal % u64::BITS);
    if USED_NULL_STREAMS.load(Ordering::Relaxed) & bit == 0 {
        USED_NULL_STREAMS.fetch_or(bit, Ordering::Relaxed);
    }
}

fn has_pending_work() -> bool {
    let (api, used) = (super::API.wait(), USED_NULL_STREAMS.load(Ordering::Relaxed));
    // SAFETY: these take only numbers, and HIP's exit handlers have not run yet.
    let is_busy = |device| unsafe { (api.hipSetDevice)(device) != 0 || (api.hipStreamQuery)(0) != 0 };
    (0..u64::BITS).filter(|device| used >> device & 1 == 1).any(is_busy)
}

/// HIP's exit handler waits for the null streams, for ever after a fault, where CUDA waits for nothing. It does nothing
/// in the child of a fork, which it recognises by the process id.
#[cfg(unix)]
fn skip_teardown() {
    extern "C" fn another_process() -> libc::pid_t {
        0
    }
    // SAFETY: the replacement has the type of `getpid`.
    unsafe {
        crate::platform::redirect_import(
            super::API.wait().hipInit as *const (),
            c"getpid",
            another_process as *const (),
        )
    };
}

pub(super) fn unless_closed(call: impl FnOnce() -> u32) -> u32 {
    CALLS_IN_PROGRESS.fetch_add(1, Ordering::SeqCst);
    let is_closed = CLOSED.load(Ordering::SeqCst) || crate::is_process_ending();
    let status = if is_closed { super::ffi::ERROR_DEINITIALIZED } else { call() };
    CALLS_IN_PROGRESS.fetch_sub(1, Ordering::Release);
    status
}
