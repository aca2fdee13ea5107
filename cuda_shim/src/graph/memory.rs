//! Memory that a graph allocates. It keeps one address for all launches, so it is backed for as long as a node names it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use crate::abi::Code;
use crate::device::Device;
use crate::error::{Result, require};
use crate::memory::allocate::{device_memory, release};
use crate::memory::registry::{self, Allocation, Kind};

pub struct GraphMemory {
    pub address: u64,
    pub bytes: u64,
    pub device: &'static Device,
    /// From the launch of its node until it is freed. Then it outlives its graph.
    is_allocated: AtomicBool,
}

impl GraphMemory {
    pub fn new(device: &'static Device, bytes: u64) -> Result<Arc<Self>> {
        require(bytes > 0)?;
        let memory = device_memory(device, bytes)?;
        Ok(Arc::new_cyclic(|own: &Weak<Self>| {
            let address = Allocation::of(memory, bytes, device, Kind::Graph(own.clone())).register().device_address;
            Self { address, bytes, device, is_allocated: false.into() }
        }))
    }

    pub fn at(address: u64) -> Result<Arc<Self>> {
        match &registry::starting_at(address)?.kind {
            Kind::Graph(memory) if let Some(memory) = memory.upgrade() => Ok(memory),
            _ => Err(Code::INVALID_VALUE.into()),
        }
    }

    pub fn is_allocated(&self) -> bool {
        self.is_allocated.load(Ordering::Relaxed)
    }

    pub fn allocate(&self) -> Result {
        self.is_allocated.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn free(&self) -> Result {
        require(self.is_allocated.swap(false, Ordering::Relaxed))
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        if !self.is_allocated() {
            registry::starting_at(self.address).and_then(release).ok();
        }
    }
}

/// Nothing is kept that no graph names.
pub fn trim(_device: &Device) -> Result {
    Ok(())
}
