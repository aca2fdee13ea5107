//! Memory for kernels, as 32-bit words. It lasts as long as the process.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;

use super::driver::{self, Address, Handle, result_of};

/// Fills what a kernel is to write.
pub const POISON: u32 = 0xdead_beef;

const MAPPED: u32 = 2;
const ATTACH_GLOBAL: u32 = 1;

#[derive(Clone, Copy)]
pub enum Place {
    Device,
    Pinned,
    /// From the host's own allocator.
    Registered,
    Managed,
}

pub struct Buffer {
    pub address: Address,
    words: usize,
    /// Empty for device memory.
    pub on_host: &'static [AtomicU32],
}

impl Buffer {
    pub fn new(place: Place, content: &[u32]) -> Result<Self> {
        let (words, bytes) = (content.len(), size_of_val(content));
        let mapped = |host| result_of(|address| driver::cuMemHostGetDevicePointer_v2(address, host, 0));
        let (address, host) = match place {
            Place::Device => {
                let address = result_of(|address| driver::cuMemAlloc_v2(address, bytes))?;
                return Self::filled_at(address, content);
            }
            Place::Pinned => {
                let host = result_of(|host| driver::cuMemHostAlloc(host, bytes, MAPPED))?;
                (mapped(host)?, host)
            }
            Place::Registered => {
                let host = vec![0_u64; words.div_ceil(2)].leak().as_mut_ptr() as usize;
                // SAFETY: the memory has that size, and is never freed.
                unsafe { driver::cuMemHostRegister_v2(host, bytes, MAPPED) }?;
                (mapped(host)?, host)
            }
            Place::Managed => {
                let address = result_of(|address| driver::cuMemAllocManaged(address, bytes, ATTACH_GLOBAL))?;
                (address, address as usize)
            }
        };
        // SAFETY: the memory is aligned, has that size and is never freed. The host reaches it only through atomics.
        let on_host = unsafe { std::slice::from_raw_parts(host as *const AtomicU32, words) };
        on_host.iter().zip(content).for_each(|(word, &value)| word.store(value, Ordering::Relaxed));
        Ok(Self { address, words, on_host })
    }

    /// Fills device memory that is there already.
    pub fn filled_at(address: Address, content: &[u32]) -> Result<Self> {
        // SAFETY: the size is the slice's.
        unsafe { driver::cuMemcpyHtoD_v2(address, content.as_ptr(), size_of_val(content)) }?;
        // A copy from pageable memory may return before it has arrived.
        driver::cuCtxSynchronize()?;
        Ok(Self { address, words: content.len(), on_host: &[] })
    }

    pub fn on_device(content: &[u32]) -> Result<Self> {
        Self::new(Place::Device, content)
    }

    pub fn poisoned(words: u32) -> Result<Self> {
        Self::on_device(&vec![POISON; words as usize])
    }

    pub fn copy_to(&self, other: &Self, stream: Handle) -> Result<()> {
        let bytes = 4 * self.words.min(other.words);
        // SAFETY: both buffers have that size, and are never freed.
        Ok(unsafe { driver::cuMemcpyAsync(other.address, self.address, bytes, stream) }?)
    }

    /// What the host sees now, without a wait or a copy by the driver.
    pub fn seen_by_host(&self) -> Vec<u32> {
        self.on_host.iter().map(|word| word.load(Ordering::Acquire)).collect()
    }

    /// The content when all work is done.
    pub fn read(&self) -> Result<Vec<u32>> {
        driver::cuCtxSynchronize()?;
        if !self.on_host.is_empty() {
            return Ok(self.seen_by_host());
        }
        let mut content = vec![0; self.words];
        // SAFETY: the size is the vector's.
        unsafe { driver::cuMemcpyDtoH_v2(content.as_mut_ptr(), self.address, 4 * self.words) }?;
        Ok(content)
    }
}
