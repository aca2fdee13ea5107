//! The shim's own device memory. It is filled on a stream of its own, so that it waits for no program's work.

use hip_backend::hip::{self, Rows, Width};

use crate::abi::Code;
use crate::context::waiting;
use crate::device::Device;
use crate::error::Result;
use crate::stream::PRIORITIES;

pub fn finish(device: &Device, work: impl FnOnce(&hip::Stream) -> hip::Result<()>) -> Result {
    // HIP shares hardware queues between streams of one priority, and most streams have the default.
    let stream = device.service_stream.get_or_try_init(|| hip::Stream::new(device.hip, false, *PRIORITIES.start()))?;
    work(stream)?;
    waiting::poll(&stream.mark(false)?, || false)?;
    Code::ILLEGAL_ADDRESS.unless(hip::fault().is_none())
}

pub fn zeroed_device_memory(device: &Device, bytes: u64) -> Result<hip::Memory> {
    let bytes = bytes.max(1);
    let memory = super::allocate::device_memory(device, bytes)?;
    let rows = Rows { address: memory.device_address(), pitch: bytes };
    // SAFETY: the memory has that size, and outlives the wait.
    finish(device, |stream| unsafe { stream.fill(rows, 0, Width::One, bytes, 1) })?;
    Ok(memory)
}

/// # Safety
/// `address` must be the start of that many bytes of the device's memory.
pub unsafe fn upload(device: &Device, address: u64, bytes: &[u8]) -> Result {
    let pitch = bytes.len() as u64;
    let (to, from) = (Rows { address, pitch }, Rows { address: bytes.as_ptr() as u64, pitch });
    // SAFETY: the caller vouches for one side, and the other outlives the wait.
    finish(device, |stream| unsafe { stream.copy(to, from, pitch, 1) })
}
