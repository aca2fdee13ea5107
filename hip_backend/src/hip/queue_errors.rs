//! The errors that ROCr reports to a queue, such as an address beyond 48 bits. HIP's own callback aborts on them, so
//! HIP's queues get ours.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::faults::{Fault, record};
use crate::platform;

const SUCCESS_OR_BREAK: [u32; 2] = [0, 1];
const APERTURE_VIOLATION: u32 = 41;
const MEMORY_FAULT: u32 = 43;
const OUT_OF_REGISTERS: u32 = 45;
const OUT_OF_RESOURCES: u32 = 0x1008;

type Pointer = *mut c_void;
type Callback = extern "C" fn(u32, Pointer, Pointer);
type CreateQueue = unsafe extern "C" fn(u64, u32, u32, Option<Callback>, Pointer, u32, u32, Pointer) -> u32;

static CREATE_QUEUE: OnceLock<CreateQueue> = OnceLock::new();

/// Must come before HIP makes its first queue.
pub(super) fn catch(inside_hip: *const ()) {
    const NAME: &std::ffi::CStr = c"hsa_queue_create";
    let Some(address) = platform::hsa_function(NAME) else { return };
    // SAFETY: both the function and its replacement have the type that HSA specifies.
    unsafe {
        CREATE_QUEUE.get_or_init(|| std::mem::transmute::<usize, CreateQueue>(address));
        platform::redirect_import(inside_hip, NAME, create_queue as CreateQueue as *const ());
    }
}

#[rustfmt::skip]
unsafe extern "C" fn create_queue(
    agent: u64, size: u32, kind: u32, _: Option<Callback>, data: Pointer, scratch: u32, shared: u32, queue: Pointer,
) -> u32 {
    // SAFETY: these are HIP's own arguments, and our callback reads neither pointer.
    unsafe { CREATE_QUEUE.wait()(agent, size, kind, Some(report), data, scratch, shared, queue) }
}

extern "C" fn report(status: u32, _queue: Pointer, _data: Pointer) {
    match status {
        _ if SUCCESS_OR_BREAK.contains(&status) => {}
        APERTURE_VIOLATION | MEMORY_FAULT => record(Fault::Memory { address: None }),
        OUT_OF_REGISTERS | OUT_OF_RESOURCES => record(Fault::OutOfResources),
        _ => record(Fault::Exception),
    }
}
