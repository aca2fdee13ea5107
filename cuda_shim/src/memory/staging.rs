//! Small uploads from pageable memory go through pinned buffers, so that they need not wait for their stream.

use hip_backend::hip::{self, Rows};
use parking_lot::Mutex;

use crate::error::Result;
use crate::stream::Stream;

/// CUDA stages copies up to this size.
pub const BUFFER_BYTES: u64 = 64 << 10;
const MAX_BUFFERS: usize = 128;

/// Each with the end of its last copy, oldest first.
static BUFFERS: Mutex<Vec<(hip::Memory, hip::Event)>> = Mutex::new(Vec::new());

/// Starts the copy, unless every buffer is in use.
///
/// # Safety
/// `from` must have that many bytes, at most [`BUFFER_BYTES`], and `to` must have them until the copy is done.
pub unsafe fn upload(stream: &Stream, to: u64, from: u64, bytes: u64) -> Result<bool> {
    let mut buffers = BUFFERS.lock();
    let buffer = match buffers.iter().position(|(_, copied)| copied.is_complete() == Ok(true)) {
        Some(free) => buffers.remove(free).0,
        None if buffers.len() < MAX_BUFFERS => hip::Memory::pinned(stream.context.device.hip, BUFFER_BYTES)?,
        None => return Ok(false),
    };
    let rows = |address| Rows { address, pitch: bytes };
    // SAFETY: the caller vouches for both ends, and the buffer is kept until the copy is done.
    unsafe {
        (buffer.host_address() as *mut u8).copy_from(from as *const u8, bytes as usize);
        stream.queue.hip.copy(rows(to), rows(buffer.host_address()), bytes, 1)?;
    }
    buffers.push((buffer, stream.queue.hip.mark(false)?));
    Ok(true)
}
