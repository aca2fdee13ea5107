//! Memory that a graph allocates. It keeps one address for all launches, so it is backed for as long as a node names it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Graph;
use crate::abi::Code;
use crate::device::Device;
use crate::error::{Result, require};
use crate::handles::Handle;
use crate::memory::allocate::{device_memory, release};
use crate::memory::registry::{self, Allocation, Kind};
use crate::stream::Operation;

pub struct GraphMemory {
    pub address: u64,
    pub bytes: u64,
    pub device: &'static Device,
    /// From the launch of its node until it is freed it holds itself, and so outlives its graph.
    while_allocated: Mutex<Option<Arc<Self>>>,
}

impl GraphMemory {
    pub fn new(device: &'static Device, bytes: u64) -> Result<Arc<Self>> {
        require(bytes > 0)?;
        let memory = device_memory(device, bytes)?;
        Ok(Arc::new_cyclic(|own: &Weak<Self>| {
            let address = Allocation::of(memory, bytes, device, Kind::Graph(own.clone())).register().device_address;
            Self { address, bytes, device, while_allocated: Mutex::new(None) }
        }))
    }

    pub fn at(address: u64) -> Result<Arc<Self>> {
        match &registry::starting_at(address)?.kind {
            Kind::Graph(memory) if let Some(memory) = memory.upgrade() => Ok(memory),
            _ => Err(Code::INVALID_VALUE.into()),
        }
    }

    pub fn is_allocated(&self) -> bool {
        self.while_allocated.lock().is_some()
    }

    pub fn allocate(self: &Arc<Self>) -> Result {
        *self.while_allocated.lock() = Some(self.clone());
        Ok(())
    }

    pub fn free(self: &Arc<Self>) -> Result {
        require(self.while_allocated.lock().take().is_some())
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        registry::starting_at(self.address).and_then(release).ok();
    }
}

impl Graph {
    /// What this graph allocates, and last frees in one of `nodes` or their ancestors.
    pub fn memory_freed_before(&self, nodes: &[Handle]) -> Vec<Arc<GraphMemory>> {
        let earlier = self.with_ancestors(nodes);
        let mut reusable = BTreeMap::new();
        for (handle, node) in &self.content.lock().nodes {
            match &*node.operation() {
                Operation::Allocate(memory) => drop(reusable.insert(memory.address, None)),
                Operation::Free(memory) if earlier.contains(handle) => {
                    reusable.entry(memory.address).and_modify(|slot| *slot = Some(memory.clone()));
                }
                _ => {}
            }
        }
        reusable.into_values().flatten().collect()
    }
}

/// Nothing is kept that no graph names.
pub fn trim(_device: &Device) -> Result {
    Ok(())
}
