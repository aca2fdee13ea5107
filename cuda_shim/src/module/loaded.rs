//! One build of a kernel, loaded on its device.

use std::ffi::CString;
use std::sync::Arc;

use hip_backend::hip;
use jit::abi::{Image, ImageKind};
use jit::{CodeObject, VariableSpace};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::Module;
use crate::abi::error::Result;
use crate::device::Device;
use crate::image::binding::Binding;
use crate::memory::allocate::device_memory;
use crate::queue::{Deferred, Submission};

const RECORD_BYTES: u64 = size_of::<Image>() as u64;

/// For each of a kernel's texture and surface references, what it is bound to.
pub type Bindings = Arc<[Option<Arc<Binding>>]>;

pub struct Loaded {
    pub hip: Deferred<hip::Function>,
    /// The index and kind of each variable that it uses as a reference.
    references: Vec<(usize, ImageKind)>,
    /// By connection.
    copies: Mutex<FxHashMap<usize, BoundCopy>>,
}

/// The kernel loaded once more, with records of its own for its references.
///
/// Launches that run side by side may have different bindings. Those in one connection run in order, so each connection
/// has a copy, and rewrites its records between launches.
struct BoundCopy {
    hip: Deferred<hip::Function>,
    records: Deferred<hip::Memory>,
    bindings: Option<Bindings>,
}

/// `addresses` has one for each variable of the kernel's module.
pub fn load(device: &'static Device, code: &CodeObject, addresses: &[u64]) -> Result<Deferred<hip::Function>> {
    let symbol = CString::new(code.linkage.symbol.as_bytes()).unwrap_or_default();
    // SAFETY: the code object came from the compiler, and was checked.
    let function = unsafe { hip::Module::load(device.hip, code.bound(addresses)) }?.into_function(&symbol)?;
    Ok(Deferred::new(device, function))
}

impl Loaded {
    pub(super) fn new(module: &Module, code: &CodeObject) -> Result<Self> {
        let as_reference = |&index: &u32| match module.code.interface().variables[index as usize].space {
            VariableSpace::Texture => Some((index as usize, ImageKind::Texture)),
            VariableSpace::Surface => Some((index as usize, ImageKind::Surface)),
            _ => None,
        };
        Ok(Self {
            hip: load(module.context.device, code, &module.variables.addresses)?,
            references: code.linkage.address_table.iter().filter_map(as_reference).collect(),
            copies: Mutex::default(),
        })
    }

    /// As they are now. Most kernels have no references.
    pub fn bindings(&self, module: &Module) -> Option<Bindings> {
        let references = (!self.references.is_empty()).then(|| module.references.lock())?;
        Some(self.references.iter().map(|(index, _)| references.get(index)?.binding()).collect())
    }

    /// Has `launch` start a copy of the kernel that sees `bindings`.
    pub fn with_bindings(
        &self,
        (module, code): (&Module, &CodeObject),
        bindings: &Bindings,
        submission: &mut Submission,
        launch: impl FnOnce(&hip::Function, &hip::Stream) -> Result,
    ) -> Result {
        // The submission keeps other threads from this connection's copy.
        let connection = submission.point.connection.number();
        let known = self.copies.lock().remove(&connection);
        let mut copy = known.map_or_else(|| self.new_copy(module, code), Ok)?;
        let outcome = self.rebind(&mut copy, bindings, submission).and_then(|()| launch(&copy.hip, submission));
        self.copies.lock().insert(connection, copy);
        outcome
    }

    fn new_copy(&self, module: &Module, code: &CodeObject) -> Result<BoundCopy> {
        let (device, mut addresses) = (module.context.device, module.variables.addresses.clone());
        let records = device_memory(device, self.references.len() as u64 * RECORD_BYTES)?;
        for (&(index, _), slot) in self.references.iter().zip(0..) {
            addresses[index] = records.device_address() + slot * RECORD_BYTES;
        }
        Ok(BoundCopy { hip: load(device, code, &addresses)?, records, bindings: None })
    }

    fn rebind(&self, copy: &mut BoundCopy, bindings: &Bindings, submission: &mut Submission) -> Result {
        let identity = |binding: &Option<Arc<Binding>>| binding.as_ref().map(Arc::as_ptr);
        for ((&(_, kind), binding), slot) in self.references.iter().zip(bindings.iter()).zip(0..) {
            if copy.bindings.as_ref().is_some_and(|old| identity(&old[slot]) == identity(binding)) {
                continue;
            }
            let (staged, empty) = (submission.stage(RECORD_BYTES)?, Binding::empty(kind));
            // SAFETY: the stage and the slot each have a record's size.
            unsafe {
                let record = binding.as_deref().unwrap_or(&empty).record();
                (staged as *mut u8).copy_from_nonoverlapping(record.as_ptr(), record.len());
                submission.copy_bytes(
                    copy.records.device_address() + slot as u64 * RECORD_BYTES,
                    staged,
                    RECORD_BYTES,
                )?;
            }
        }
        copy.bindings = Some(bindings.clone());
        Ok(())
    }
}
