//! Every allocation, by address. HIP would free a whole allocation for a pointer into it, and copy past its end.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use hip_backend::hip;
use jit::abi::AddressRange;
use parking_lot::{Mutex, RwLock};

use super::hints::Hints;
use super::pool::Lease;
use super::virtual_memory::Mapped;
use crate::abi::Code;
use crate::context::Context;
use crate::device::Device;
use crate::error::{Result, require};
use crate::graph::memory::GraphMemory;
use crate::handles::Handle;
use crate::image::readers::Readers;

/// Registered memory is here under both of its addresses.
static ALLOCATIONS: RwLock<BTreeMap<u64, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

pub struct Allocation {
    pub id: u64,
    pub bytes: u64,
    /// Zero if the host cannot reach it.
    pub host_address: u64,
    pub device_address: u64,
    pub device: &'static Device,
    /// The context whose end frees it, or 0.
    pub owner: Handle,
    /// They are dropped before the memory.
    pub readers: Readers,
    pub kind: Kind,
    pub synchronous: AtomicBool,
    pub hints: Mutex<Hints>,
    _memory: Option<hip::Memory>,
}

pub enum Kind {
    Device,
    Managed,
    Pinned {
        flags: u32,
    },
    Registered {
        flags: u32,
    },
    /// A module's variables. Only its unloading frees them.
    Variables,
    Pooled(Lease),
    Graph(Weak<GraphMemory>),
    Mapped(Mapped),
}

impl Allocation {
    pub fn of(memory: hip::Memory, bytes: u64, device: &'static Device, kind: Kind) -> Self {
        let (host_address, device_address) = (memory.host_address(), memory.device_address());
        Self { host_address, _memory: Some(memory), ..Self::at(device_address, bytes, device, kind) }
    }

    /// For device memory that `kind` owns.
    pub fn at(device_address: u64, bytes: u64, device: &'static Device, kind: Kind) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (host_address, owner, readers, synchronous, hints, _memory) = Default::default();
        Self { id, bytes, host_address, device_address, device, owner, readers, kind, synchronous, hints, _memory }
    }

    pub fn owned_by(self, context: &Context) -> Self {
        Self { owner: context.handle, ..self }
    }

    pub fn register(self) -> Arc<Self> {
        let allocation = Arc::new(self);
        ALLOCATIONS.write().extend(allocation.addresses().map(|address| (address, allocation.clone())));
        allocation
    }

    /// Fails for all but the first of several racing callers.
    pub fn unregister(&self) -> Result {
        let mut allocations = ALLOCATIONS.write();
        require(allocations.get(&self.device_address).is_some_and(|registered| registered.id == self.id))?;
        self.addresses().for_each(|address| drop(allocations.remove(&address)));
        Ok(())
    }

    fn addresses(&self) -> impl Iterator<Item = u64> {
        [self.host_address, self.device_address].into_iter().filter(|&address| address != 0)
    }

    pub fn device_range(&self) -> AddressRange {
        AddressRange { start: self.device_address, bytes: self.bytes }
    }

    pub fn is_host_memory(&self) -> bool {
        matches!(self.kind, Kind::Pinned { .. } | Kind::Registered { .. })
    }

    pub fn is_managed(&self) -> bool {
        self.host_address != 0 && !self.is_host_memory()
    }
}

/// A byte of an allocation.
pub struct Place {
    pub allocation: Arc<Allocation>,
    pub offset: u64,
}

impl Place {
    pub fn device_address(&self) -> u64 {
        self.allocation.device_address + self.offset
    }

    pub fn bytes_left(&self) -> u64 {
        self.allocation.bytes - self.offset
    }
}

/// Looks at the allocation of an address and the offset in it, under the lock.
fn with_allocation<T>(address: u64, look: impl FnOnce(&Arc<Allocation>, u64) -> Option<T>) -> Option<T> {
    let allocations = ALLOCATIONS.read();
    let (&start, allocation) = allocations.range(..=address).next_back()?;
    if address - start < allocation.bytes { look(allocation, address - start) } else { None }
}

pub fn find(address: u64) -> Option<Place> {
    with_allocation(address, |allocation, offset| Some(Place { allocation: allocation.clone(), offset }))
}

/// The allocation of an address, if the device reaches it without the bus. Otherwise the range is empty.
pub fn own_range(address: u64, device: &Device) -> AddressRange {
    let if_own = |allocation: &Arc<Allocation>, _| {
        (allocation.host_address == 0 && allocation.device == device).then(|| allocation.device_range())
    };
    with_allocation(address, if_own).unwrap_or_default()
}

pub fn place(address: u64) -> Result<Place> {
    find(address).ok_or_else(|| Code::INVALID_VALUE.into())
}

pub fn starting_at(address: u64) -> Result<Arc<Allocation>> {
    let Place { allocation, offset } = place(address)?;
    require(offset == 0).map(|()| allocation)
}

pub fn overlaps_any(address: u64, bytes: u64) -> bool {
    find(address).is_some() || ALLOCATIONS.read().range(address..address.saturating_add(bytes)).next().is_some()
}

/// The start of a range that lies in one allocation, or in mappings that follow each other.
pub fn range(address: u64, bytes: u64) -> Result<Place> {
    let is_mapped = |place: &Place| matches!(place.allocation.kind, Kind::Mapped(_));
    let first = place(address)?;
    let mut covered = first.bytes_left();
    while covered < bytes {
        let next = place(address + covered)?;
        require(is_mapped(&first) && is_mapped(&next))?;
        covered += next.bytes_left();
    }
    Ok(first)
}

/// How much of a range HIP can take in one call: what lies in one allocation.
pub fn piece_bytes(address: u64, bytes: u64) -> u64 {
    find(address).map_or(bytes, |place| place.bytes_left().min(bytes))
}

pub fn forget_context(context: &Context) {
    let owned: Vec<_> =
        ALLOCATIONS.write().extract_if(.., |_, allocation| allocation.owner == context.handle).collect();
    drop(owned);
}
