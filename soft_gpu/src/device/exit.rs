//! Lets the process end. HIP's exit handlers wait for every queue, even one that has faulted or spins.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{clock, signal};

/// How long work may go on during exit: the program's own destructors may still want results.
const GRACE_NANOSECONDS: u64 = 1_000_000_000;

static BEGAN: AtomicU64 = AtomicU64::new(0);
static ABANDONED: AtomicBool = AtomicBool::new(false);

/// Call once HIP is loaded, so that this handler runs before HIP's own.
pub fn watch() {
    extern "C" fn begin() {
        BEGAN.store(clock::nanoseconds(), SeqCst);
        // The child of a fork has no queues to wake, and may have inherited a held lock.
        if PROCESS.load(SeqCst) == u64::from(std::process::id()) {
            signal::wake_all();
        }
    }
    static PROCESS: AtomicU64 = AtomicU64::new(0);
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        PROCESS.store(std::process::id().into(), SeqCst);
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(begin) };
    });
}

pub fn has_begun() -> bool {
    BEGAN.load(SeqCst) != 0
}

/// Call where HIP destroys a queue or a signal. At exit, HIP 7 goes on to free the streams and devices that its own
/// signal handlers use, without waiting for those. A handler that outlasts the grace period is not waited for again.
pub fn await_handlers() {
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    if !has_begun() {
        return;
    }
    let deadline = clock::nanoseconds() + GRACE_NANOSECONDS;
    while !IS_STUCK.load(SeqCst) && signal::are_handlers_busy() {
        std::thread::sleep(Duration::from_micros(100));
        IS_STUCK.fetch_or(clock::nanoseconds() > deadline, SeqCst);
    }
}

/// Whether a kernel that started at `started` must stop for the process to end. Once one has, all must.
pub fn must_abandon(kernel: &str, started: u64) -> bool {
    let began = BEGAN.load(SeqCst);
    if began != 0 && clock::nanoseconds() > began.max(started) + GRACE_NANOSECONDS && !ABANDONED.swap(true, SeqCst) {
        crate::report(format_args!(
            "the process is exiting while kernel `{kernel}` still runs; abandoning all kernels"
        ));
    }
    ABANDONED.load(SeqCst)
}
