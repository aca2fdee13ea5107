//! Tells a kernel which of its pointers are to the device's own memory, where it can use all of the GPU's atomics.

use jit::KernelLinkage;
use jit::abi::MAX_ATOMIC_PARAMETERS;
use smallvec::SmallVec;

use super::Arguments;
use crate::device::Device;
use crate::memory::registry;

#[derive(Clone)]
pub struct OwnMemory {
    device: &'static Device,
    parameters: SmallVec<[u32; MAX_ATOMIC_PARAMETERS]>,
}

impl OwnMemory {
    /// `None` for most kernels, which do not ask.
    pub fn wanted_by(linkage: &KernelLinkage, device: &'static Device) -> Option<Self> {
        let parameters = SmallVec::from_slice(&linkage.atomic_parameters);
        (!parameters.is_empty()).then_some(Self { device, parameters })
    }

    /// At every launch, since an address may be mapped to other memory between two.
    pub fn describe(&self, arguments: &mut Arguments) {
        for (slot, &offset) in self.parameters.iter().enumerate() {
            arguments.set_own_memory(slot, registry::own_range(arguments.pointer_at(offset), self.device));
        }
    }
}
