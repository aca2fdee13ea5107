//! The host's end of device `printf`: takes finished records from the buffer that [`jit::abi`] describes.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use hip_backend::hip;
use jit::abi::{PrintHeader, RecordKind};
use parking_lot::Mutex;

use super::printf;
use crate::abi::error::Result;
use crate::device::Device;
use crate::queue::Deferred;
use crate::{platform, report};

const HEADER_BYTES: u64 = size_of::<PrintHeader>() as u64;
const RECORD_HEADER_BYTES: u64 = 8;

pub struct PrintBuffer {
    memory: Deferred<hip::Memory>,
    capacity: u64,
    /// Everything before this has been printed and zeroed.
    consumed: Mutex<u64>,
}

impl PrintBuffer {
    pub fn new(device: &'static Device, bytes: u64) -> Result<Self> {
        let capacity = bytes.clamp(1, 1 << 40).next_multiple_of(RECORD_HEADER_BYTES);
        let memory = Deferred::new(device, hip::Memory::pinned(device.hip, HEADER_BYTES + capacity)?);
        let header = memory.host_address() as *mut PrintHeader;
        // SAFETY: the allocation is new, aligned and that large.
        unsafe {
            header.write(PrintHeader { reserved_bytes: 0, capacity_bytes: capacity });
            header.add(1).cast::<u8>().write_bytes(0, capacity as usize);
        }
        Ok(Self { memory, capacity, consumed: Mutex::new(0) })
    }

    pub fn device_address(&self) -> u64 {
        self.memory.device_address()
    }

    /// Kernels may be writing meanwhile. This stops at the first record that is not finished.
    pub fn flush(&self) {
        // SAFETY: the count is the header's first field, and lives as long as `self`.
        let reserved = unsafe { AtomicU64::from_ptr(self.memory.host_address() as *mut u64) };
        let mut consumed = self.consumed.lock();
        while *consumed < reserved.load(Ordering::Acquire) {
            if *consumed == self.capacity {
                report::tell_once("some output of device printf was lost. Raise cudaLimitPrintfFifoSize.");
                reserved.store(0, Ordering::Release);
                *consumed = 0;
                return;
            }
            let Some(bytes) = self.print_record(*consumed) else { return };
            *consumed += bytes;
        }
        if *consumed > 0 && reserved.compare_exchange(*consumed, 0, Ordering::AcqRel, Ordering::Relaxed).is_ok() {
            *consumed = 0;
        }
    }

    /// Prints and zeroes a finished record, and returns its size.
    fn print_record(&self, offset: u64) -> Option<u64> {
        let start = (self.memory.host_address() + HEADER_BYTES + offset) as *mut u32;
        let room = self.capacity - offset;
        // SAFETY: a record's header lies within the buffer, and its size is cut to the buffer's end.
        // Its writer is done with it once the kind is set.
        unsafe {
            let kind = AtomicU32::from_ptr(start.add(1)).load(Ordering::Acquire);
            let (bytes, is_error) = match kind {
                0 => return None,
                kind if kind == RecordKind::Stdout as u32 => (start.read().into(), Some(false)),
                kind if kind == RecordKind::Stderr as u32 => (start.read().into(), Some(true)),
                _ => (room, None),
            };
            let bytes = bytes.next_multiple_of(RECORD_HEADER_BYTES).clamp(RECORD_HEADER_BYTES, room);
            let record = std::slice::from_raw_parts_mut(start.cast::<u8>(), bytes as usize);
            if let Some(is_error) = is_error {
                platform::print(&printf::render(&record[RECORD_HEADER_BYTES as usize..]), is_error);
            }
            record.fill(0);
            Some(bytes)
        }
    }
}
