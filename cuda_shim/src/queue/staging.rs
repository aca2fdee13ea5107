//! A connection's pinned memory, through which data goes that the GPU cannot reach where it is.

use std::collections::VecDeque;

use hip_backend::hip;

use super::{Deferred, Submission};
use crate::abi::error::Result;

const CHUNK_BYTES: u64 = 1 << 20;
/// It holds several of an array's longest rows.
pub const BOUNCE_BYTES: u64 = 4 << 20;
/// Free chunks beyond this many are let go.
const KEPT_CHUNKS: usize = 8;
const ALIGNMENT: u64 = 64;

#[derive(Default)]
pub struct Staging {
    /// Oldest first. The last one is being filled.
    chunks: VecDeque<Chunk>,
    bounce: Option<hip::Memory>,
}

struct Chunk {
    memory: Deferred<hip::Memory>,
    used_bytes: u64,
    last_submission: u64,
}

impl Submission {
    /// The address of room that the host may fill now, and that lasts until this submission is finished. It never
    /// waits.
    pub fn stage(&mut self, bytes: u64) -> Result<u64> {
        let (point, connection) = (self.point, self.point.connection);
        let mut chunk = match self.entry.chunks.pop_back_if(|chunk| chunk.used_bytes + bytes <= CHUNK_BYTES) {
            Some(chunk) => chunk,
            None => {
                connection.mark(&self.entry, point.number - 1)?;
                let is_free =
                    |chunk: &mut Chunk| matches!(connection.point(chunk.last_submission).ask(), Ok(Some(true)));
                let free = self.entry.chunks.pop_front_if(is_free);
                while self.entry.chunks.len() >= KEPT_CHUNKS && self.entry.chunks.pop_front_if(is_free).is_some() {}
                let new = || {
                    hip::Memory::pinned(connection.device.hip, CHUNK_BYTES)
                        .map(|new| Deferred::new(connection.device, new))
                };
                Chunk { memory: free.map_or_else(new, |free| Ok(free.memory))?, used_bytes: 0, last_submission: 0 }
            }
        };
        let address = chunk.memory.host_address() + chunk.used_bytes;
        chunk.used_bytes += bytes.next_multiple_of(ALIGNMENT);
        chunk.last_submission = point.number;
        self.entry.chunks.push_back(chunk);
        Ok(address)
    }

    /// The address of [`BOUNCE_BYTES`] that only the connection's own work reads and writes, and so in its order.
    pub fn bounce_buffer(&mut self) -> Result<u64> {
        let memory = match &mut self.entry.bounce {
            Some(memory) => memory,
            none => none.insert(hip::Memory::pinned(self.point.connection.device.hip, BOUNCE_BYTES)?),
        };
        Ok(memory.host_address())
    }
}
