//! Tells the user, and then the program, about a fault.

use std::sync::Arc;

use parking_lot::Mutex;

use super::address_space;
use crate::machine::fault::{Cause, Denial};

#[derive(Clone, Copy)]
pub enum Event {
    MemoryFault { device: usize, address: u64, read_only: bool },
    Exception { device: usize },
}

/// Returns whether it takes responsibility for the event.
pub type Handler = Arc<dyn Fn(Event) -> bool + Send + Sync>;

static HANDLERS: Mutex<Vec<Handler>> = Mutex::new(Vec::new());

pub fn add_handler(handler: Handler) {
    HANDLERS.lock().push(handler);
}

pub struct Failure {
    pub cause: Cause,
    /// The kernel, block, thread and instruction, as far as they are known.
    pub place: String,
}

/// The exit status after a fault that nobody handles: EX_SOFTWARE.
const UNHANDLED: i32 = 70;

pub fn raise(device: usize, failure: &Failure) {
    use crate::machine::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
    let Failure { cause, place } = failure;
    let memory = |address, read_only| Event::MemoryFault { device, address, read_only };
    let (event, nearest) = match *cause {
        Cause::Global { address, denial, .. } => (memory(address, denial == Denial::ReadOnly), Some(address)),
        Cause::Lds { address, .. } => (memory(u64::from(SHARED_APERTURE) << 32 | u64::from(address), false), None),
        Cause::Scratch { address, .. } => (memory(u64::from(PRIVATE_APERTURE) << 32 | u64::from(address), false), None),
        Cause::PcieAtomic { address } => (Event::Exception { device }, Some(address)),
        _ => (Event::Exception { device }, None),
    };
    let nearest = nearest.map_or(String::new(), |address| format!("\n  {}", address_space::describe_nearest(address)));
    crate::report(format_args!("fault on device {device}: {cause}\n  in {place}{nearest}"));

    let handlers = HANDLERS.lock().clone();
    if handlers.iter().filter(|handler| handler(event)).count() == 0 {
        // HIP 6 can be told of a fault only in a way that makes it abort, and ROCr aborts here too.
        crate::report(format_args!("the program has no handler for GPU faults; ending it with status {UNHANDLED}"));
        // SAFETY: flushes C's streams, then ends the process without running handlers that would wait for us.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(UNHANDLED);
        }
    }
}
