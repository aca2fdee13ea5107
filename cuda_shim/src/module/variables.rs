//! A module's variables. Each kernel is a code object of its own, so the memory that they share is the shim's.

use std::sync::{Arc, Once};

use hip_backend::hip;
use jit::{ModuleInterface, Variable, VariableSpace};

use crate::abi::Code;
use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::memory::internal;
use crate::memory::registry::{Allocation, Kind};

/// The managed variables of a module, or all its others, in one zeroed allocation.
pub struct Block {
    /// Absent if there are none.
    allocation: Option<Arc<Allocation>>,
    /// The index and the address of each.
    members: Vec<(usize, u64)>,
    initialised: Once,
}

impl Block {
    pub fn managed(interface: &ModuleInterface, device: &'static Device) -> Result<Self> {
        Self::new(interface, true, |bytes| {
            let memory = hip::Memory::managed(device.hip, bytes)?;
            // SAFETY: the memory is new, has that size, and the host can reach it.
            unsafe { (memory.host_address() as *mut u8).write_bytes(0, bytes as usize) };
            Ok(Allocation::of(memory, bytes, device, Kind::Variables))
        })
    }

    fn new(
        interface: &ModuleInterface,
        is_managed: bool,
        allocate: impl FnOnce(u64) -> Result<Allocation>,
    ) -> Result<Self> {
        let own = || {
            interface
                .variables
                .iter()
                .enumerate()
                .filter(|(_, variable)| (variable.space == VariableSpace::Managed) == is_managed)
        };
        // With room to align each, wherever the block starts.
        let bytes = own().fold(0, |bytes: u64, (_, variable)| {
            bytes.saturating_add(variable.size).saturating_add(variable.alignment)
        });
        Code::OUT_OF_MEMORY.unless(bytes < 1 << 47)?;
        let allocation = (bytes > 0).then(|| allocate(bytes)).transpose()?.map(Allocation::register);
        let mut next = allocation.as_ref().map_or(0, |allocation| allocation.device_address);
        let members = own().map(|(index, variable)| {
            let address = next.next_multiple_of(variable.alignment.max(1));
            next = address + variable.size;
            (index, address)
        });
        Ok(Self { members: members.collect(), allocation, initialised: Once::new() })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // The end of its context may have done this already.
        self.allocation.iter().for_each(|allocation| drop(allocation.unregister()));
    }
}

pub struct Variables {
    /// In the interface's order.
    pub addresses: Vec<u64>,
    _blocks: (Block, Arc<Block>),
}

impl Variables {
    pub fn load(interface: &ModuleInterface, context: &Context, managed: Arc<Block>) -> Result<Self> {
        let device = context.device;
        let on_device = Block::new(interface, false, |bytes| {
            Ok(Allocation::of(internal::zeroed_device_memory(device, bytes)?, bytes, device, Kind::Variables)
                .owned_by(context))
        })?;
        let mut addresses = vec![0; interface.variables.len()];
        on_device.members.iter().chain(&managed.members).for_each(|&(index, address)| addresses[index] = address);

        let values = |block: &Block| -> Vec<(u64, Vec<u8>)> {
            let values = block
                .members
                .iter()
                .map(|&(index, address)| (address, initial_value(&interface.variables[index], &addresses)));
            join_neighbours(values)
        };
        for (address, bytes) in values(&on_device) {
            // SAFETY: the run lies within the block.
            unsafe { internal::upload(device, address, &bytes) }?;
        }
        managed.initialised.call_once(|| {
            for (address, bytes) in values(&managed) {
                // SAFETY: the run lies within the block, which the host can reach and nothing uses yet.
                unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            }
        });
        Ok(Self { addresses, _blocks: (on_device, managed) })
    }
}

/// Up to the last byte that may not be zero.
fn initial_value(variable: &Variable, addresses: &[u64]) -> Vec<u8> {
    let mut bytes = variable.initial_bytes.clone();
    for relocation in &variable.relocations {
        let (start, count) = (relocation.offset as usize, usize::from(relocation.byte_count));
        let address = addresses[relocation.variable as usize].wrapping_add_signed(relocation.addend);
        bytes.resize(bytes.len().max(start + count), 0);
        bytes[start..][..count].copy_from_slice(&address.to_le_bytes()[relocation.first_byte.into()..][..count]);
    }
    bytes.truncate(variable.size as usize);
    bytes
}

/// Modules have thousands of small variables, and each copy takes a wait.
fn join_neighbours(values: impl Iterator<Item = (u64, Vec<u8>)>) -> Vec<(u64, Vec<u8>)> {
    const LARGEST_GAP: u64 = 1 << 16;
    let mut runs: Vec<(u64, Vec<u8>)> = Vec::new();
    for (address, bytes) in values.filter(|(_, bytes)| !bytes.is_empty()) {
        match runs.last_mut() {
            Some((start, run)) if address - *start <= run.len() as u64 + LARGEST_GAP => {
                run.resize((address - *start) as usize, 0);
                run.extend(bytes);
            }
            _ => runs.push((address, bytes)),
        }
    }
    runs
}
