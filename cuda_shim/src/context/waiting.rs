//! Waiting for the GPU, and the errors that a wait brings to light.
//!
//! A faulted queue never completes, so every wait polls and watches for faults. No blocking HIP call is made
//! while work is pending.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hip_backend::hip;
use jit::abi::Status;

use super::{CONTEXTS, Context};
use crate::abi::Code;
use crate::error::{Error, Result};
use crate::memory::pool;
use crate::stream::capture;

const SPIN_TIME: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);
/// A trap ends only its own wave. The others get this long to finish and to write their own assertions' messages.
const GRACE_AFTER_TRAP: Duration = Duration::from_secs(2);

pub fn explain(fault: hip::Fault) -> (Code, String) {
    match fault {
        hip::Fault::Memory { address } => {
            let place = address.map_or(String::new(), |address| format!(" at {address:#x}"));
            (Code::ILLEGAL_ADDRESS, format!("a kernel made an illegal memory access{place}"))
        }
        hip::Fault::Exception => (Code::LAUNCH_FAILED, "the GPU stopped a kernel".to_owned()),
        hip::Fault::OutOfResources => {
            (Code::LAUNCH_OUT_OF_RESOURCES, "the GPU has no room for a kernel's local memory".to_owned())
        }
        hip::Fault::GivenUp => (Code::LAUNCH_FAILED, "a kernel that failed earlier still holds the GPU".to_owned()),
    }
}

impl Context {
    /// The sticky error, if one has been noticed.
    pub fn check(&self) -> Result {
        match (self.sticky_error.get(), hip::fault()) {
            (None, None) => Ok(()),
            (Some(&code), _) => Err(code.into()),
            (None, Some(fault)) => {
                let (code, cause) = explain(fault);
                Err(self.fail(code, &cause))
            }
        }
    }

    fn fail(&self, code: Code, cause: &str) -> Error {
        self.services.flush_output();
        let code = *self.sticky_error.get_or_init(|| code);
        crate::launch::recent::outdate();
        code.because(format!("{cause}. The context cannot be used again. CUDA_LAUNCH_BLOCKING=1 finds the launch."))
    }

    /// Passes on what kernels have printed and reported so far.
    pub fn notice(&self) -> Result {
        let status = self.services.status();
        self.services.flush_output();
        match status {
            Some(Status::Trapped) => Err(self.fail(Code::LAUNCH_FAILED, "a kernel executed `trap`")),
            Some(Status::AssertionFailed) => Err(self.fail(Code::ASSERT, "an assertion failed in a kernel")),
            Some(Status::OutsideSurface) => Err(self.fail(Code::ILLEGAL_ADDRESS, "a kernel reached outside a surface")),
            Some(Status::PartOfTexel) => Err(self.fail(
                Code::LAUNCH_FAILED,
                "a kernel made a store narrower than a surface's texel, or a reduction on one, \
                 which is supported only within a texel of 4 or 8 bytes",
            )),
            None => self.check(),
        }
    }

    pub fn wait_for(&self, event: &hip::Event) -> Result {
        let mut trap_time = None;
        poll(event, || {
            self.services.status().is_some() && trap_time.get_or_insert_with(Instant::now).elapsed() > GRACE_AFTER_TRAP
        })?;
        self.notice()
    }

    /// An event for the work so far in each queue.
    pub fn mark_all(&self) -> Result<Vec<hip::Event>> {
        // HIP's null stream waits for the blocking ones.
        let queues: Vec<_> = self.queues.lock().iter().filter(|queue| !queue.is_blocking()).cloned().collect();
        queues.iter().chain([&self.legacy_queue]).map(|queue| Ok(queue.hip.mark(false)?)).collect()
    }

    pub fn wait_for_all(&self) -> Result {
        if hip::fault().is_some() {
            return self.check();
        }
        // After a trap each is still waited for, since callers free memory next.
        self.mark_all()?.iter().map(|event| self.wait_for(event)).fold(Ok(()), Result::and)
    }

    pub fn is_idle(&self) -> bool {
        self.queues.lock().iter().chain([&self.legacy_queue]).all(|queue| queue.hip.is_idle() == Ok(true))
    }
}

/// Returns when `event` completes, the GPU faults, or the work is given up for lost.
pub fn poll(event: &hip::Event, mut is_lost: impl FnMut() -> bool) -> Result {
    let start = Instant::now();
    while hip::fault().is_none() && !event.is_complete()? {
        if is_lost() {
            hip::give_up();
        }
        // Sleeping a share of the time so far bounds both the lateness and the CPU that is taken.
        match start.elapsed() {
            waited if waited < SPIN_TIME => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 16).min(LONGEST_SLEEP)),
        }
    }
    Ok(())
}

/// Comes before anything is freed: HIP's frees wait too, but without watching for faults. Any device may be using it.
pub fn wait_for_all_devices() {
    for context in CONTEXTS.all() {
        // The error sticks to that context, whose user will see it.
        context.wait_for_all().map_err(Error::tell).ok();
    }
}

pub fn synchronize_current() -> Result {
    synchronize(None)
}

pub fn synchronize(context: Option<Arc<Context>>) -> Result {
    let context = Context::or_current(context)?;
    context.check()?;
    capture::forbid_in_context(&context)?;
    context.wait_for_all()?;
    pool::release_if_idle(context.device);
    Ok(())
}
