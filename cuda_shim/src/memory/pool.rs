//! Pools for stream-ordered allocation. A freed block is kept, with the point in its stream at which it is free.

use std::collections::BTreeMap;
use std::sync::Arc;

use hip_backend::hip;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::allocate::device_memory;
use crate::abi::Code;
use crate::context::{CONTEXTS, waiting};
use crate::device::Device;
use crate::error::Result;
use crate::handles::{Handle, handle_table, new_handle};
use crate::stream::Stream;

const BLOCK_ALIGNMENT: u64 = 512;

handle_table!(POOLS: Arc<Pool>, INVALID_VALUE);

#[derive(Default)]
pub struct DevicePools {
    pub default: OnceCell<Arc<Pool>>,
    pub chosen: Mutex<Option<Arc<Pool>>>,
}

pub struct Pool {
    pub handle: Handle,
    pub device: &'static Device,
    /// Zero for no limit.
    pub max_bytes: u64,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    /// By size and address.
    idle: BTreeMap<(u64, u64), IdleBlock>,
    pub reserved: Gauge,
    pub used: Gauge,
    pub release_threshold: u64,
    /// The three reuse attributes, each true if it is turned off. Blocks are reused only where no wait is added.
    pub forbids_reuse: [bool; 3],
    /// The ordinals of the other devices that have access.
    pub peers: Vec<i32>,
}

#[derive(Clone, Copy, Default)]
pub struct Gauge {
    pub bytes: u64,
    pub peak: u64,
}

impl Gauge {
    fn add(&mut self, bytes: u64) {
        self.bytes += bytes;
        self.peak = self.peak.max(self.bytes);
    }
}

struct IdleBlock {
    memory: hip::Memory,
    /// The id of the queue that freed it, and when.
    freed: Option<(u64, hip::Event)>,
}

/// A block in use. It returns to its pool when it is dropped.
pub struct Lease {
    pub pool: Arc<Pool>,
    pub address: u64,
    bytes: u64,
    block: Mutex<Option<IdleBlock>>,
}

impl Lease {
    pub fn ends_with(&self, stream: &Stream) -> Result {
        let freed = Some((stream.queue.id, stream.queue.hip.mark(false)?));
        if let Some(block) = &mut *self.block.lock() {
            block.freed = freed;
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.used.bytes -= self.bytes;
        state.idle.extend(self.block.get_mut().take().map(|block| ((self.bytes, self.address), block)));
    }
}

impl Pool {
    pub fn create(device: &'static Device, max_bytes: u64) -> Arc<Self> {
        let pool = Arc::new(Self { handle: new_handle(), device, max_bytes, state: Mutex::default() });
        POOLS.insert(pool.handle, pool.clone());
        pool
    }

    pub fn default_of(device: &'static Device) -> Arc<Self> {
        device.pools.default.get_or_init(|| Self::create(device, 0)).clone()
    }

    pub fn current_of(device: &'static Device) -> Arc<Self> {
        device.pools.chosen.lock().clone().unwrap_or_else(|| Self::default_of(device))
    }

    pub fn lease(self: &Arc<Self>, bytes: u64, stream: &Stream) -> Result<Lease> {
        Code::OUT_OF_MEMORY.unless(bytes <= self.device.properties.total_memory)?;
        let wanted = bytes.next_multiple_of(BLOCK_ALIGNMENT);
        let is_ready = |block: &IdleBlock| {
            block
                .freed
                .as_ref()
                .is_none_or(|(queue, event)| *queue == stream.queue.id || event.is_complete() == Ok(true))
        };
        let mut state = self.state.lock();
        Code::OUT_OF_MEMORY.unless(self.max_bytes == 0 || state.used.bytes + wanted <= self.max_bytes)?;
        let fitting = (wanted, 0)..=(wanted + wanted / 4, u64::MAX);
        let reused = state.idle.extract_if(fitting, |_, block| is_ready(block)).next();
        let (bytes, memory) = match reused {
            Some(((bytes, _), block)) => (bytes, block.memory),
            None => {
                // A full device makes every pool give back what it can, this one too.
                let memory = parking_lot::MutexGuard::unlocked(&mut state, || device_memory(self.device, wanted))?;
                state.reserved.add(wanted);
                (wanted, memory)
            }
        };
        state.used.add(bytes);
        let address = memory.device_address();
        Ok(Lease { pool: self.clone(), address, bytes, block: Mutex::new(Some(IdleBlock { memory, freed: None })) })
    }

    fn has_excess(&self, kept_bytes: u64) -> bool {
        let state = self.state.lock();
        !state.idle.is_empty() && state.reserved.bytes > kept_bytes
    }

    pub fn trim(&self, kept_bytes: u64) {
        let mut state = self.state.lock();
        let mut released = Vec::new();
        while state.reserved.bytes > kept_bytes
            && let Some(((bytes, _), block)) = state.idle.pop_last()
        {
            state.reserved.bytes -= bytes;
            released.push(block);
        }
        drop(state);
        if !released.is_empty() {
            waiting::wait_for_all_devices();
        }
    }
}

fn pools_of(device: &Device) -> impl Iterator<Item = Arc<Pool>> {
    POOLS.all().into_iter().filter(move |pool| pool.device == device)
}

pub fn release_all(device: &Device) {
    pools_of(device).for_each(|pool| pool.trim(0));
}

/// A pool shrinks to its threshold at a synchronisation. Since freeing waits for all work, it is put off while there is any.
pub fn release_if_idle(device: &Device) {
    for pool in pools_of(device) {
        let threshold = pool.state.lock().release_threshold;
        if pool.has_excess(threshold) && CONTEXTS.all().iter().all(|context| context.is_idle()) {
            pool.trim(threshold);
        }
    }
}
