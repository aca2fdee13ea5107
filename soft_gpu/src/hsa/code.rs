//! Code object readers, executables and their symbols.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::agents::{Agent, device_of};
use super::{In, Out, Result, Status, exports};
use crate::device::loader::{Executable, Symbol};

static READERS: Mutex<BTreeMap<u64, Arc<[u8]>>> = Mutex::new(BTreeMap::new());
static EXECUTABLES: Mutex<BTreeMap<u64, Executable>> = Mutex::new(BTreeMap::new());

fn new_handle() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

fn with_executable<T>(handle: u64, body: impl FnOnce(&mut Executable) -> Result<T>) -> Result<T> {
    body(EXECUTABLES.lock().get_mut(&handle).ok_or(Status::INVALID_EXECUTABLE)?)
}

fn symbol_handle(symbol: &Arc<Symbol>) -> u64 {
    Arc::as_ptr(symbol).expose_provenance() as u64
}

/// Attribute numbers are those of `hsa_executable_symbol_info_t`.
fn symbol_info(symbol: &Symbol, attribute: u32, value: Out) -> Result {
    match (attribute, symbol.kernel.as_ref().map(|kernel| kernel.descriptor)) {
        (0, descriptor) => value.answer(u32::from(descriptor.is_some())), // TYPE: variable, or kernel
        (1, _) => value.answer(symbol.name.len() as u32),
        (2, _) => value.answer_bytes(symbol.name.as_bytes()),
        (9, None) => value.answer(symbol.size as u32),
        (11, Some(descriptor)) => value.answer(descriptor.argument_bytes()),
        (12, Some(_)) => value.answer(16u32), // KERNARG_SEGMENT_ALIGNMENT
        (13, Some(descriptor)) => value.answer(descriptor.lds_bytes()),
        (14, Some(descriptor)) => value.answer(descriptor.scratch_bytes()),
        (15, Some(descriptor)) => value.answer(descriptor.has_dynamic_stack()),
        (20, _) => value.answer(Agent::Gpu(symbol.device).handle()),
        (21, None) | (22, Some(_)) => value.answer(symbol.address),
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

exports! {
    fn hsa_code_object_reader_create_from_memory(bytes: In<u8>, len: usize, reader: Out<u64>) {
        let handle = new_handle();
        READERS.lock().insert(handle, bytes.slice(len)?.into());
        reader.set(handle)
    }

    fn hsa_code_object_reader_destroy(reader: u64) {
        READERS.lock().remove(&reader).map(drop).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_executable_create_alt(_profile: u32, _rounding: u32, _options: usize, executable: Out<u64>) {
        let handle = new_handle();
        EXECUTABLES.lock().insert(handle, Executable::default());
        executable.set(handle)
    }

    fn hsa_executable_destroy(executable: u64) {
        EXECUTABLES.lock().remove(&executable).map(drop).ok_or(Status::INVALID_EXECUTABLE)
    }

    fn hsa_executable_agent_global_variable_define(executable: u64, _agent: u64, name: In<c_char>, address: u64) {
        with_executable(executable, |executable| Ok(executable.externals.insert(name.text()?.to_owned(), address))).map(drop)
    }

    fn hsa_executable_load_agent_code_object(executable: u64, agent: u64, reader: u64, _options: usize, loaded: Out<u64>) {
        let bytes = READERS.lock().get(&reader).cloned().ok_or(Status::INVALID_ARGUMENT)?;
        with_executable(executable, |executable| Ok(executable.load(device_of(agent)?, &bytes)?))?;
        // The caller need not ask for this handle.
        loaded.set(executable).or(Ok(()))
    }

    /// Code is ready to run as soon as it is loaded.
    fn hsa_executable_freeze(executable: u64, _options: usize) {
        with_executable(executable, |_| Ok(()))
    }

    fn hsa_executable_get_symbol_by_name(executable: u64, name: In<c_char>, agent: In<u64>, symbol: Out<u64>) {
        let (name, device) = (name.text()?, agent.get().and_then(|&agent| device_of(agent)).ok());
        let wanted = |symbol: &&Arc<Symbol>| symbol.name == name && device.is_none_or(|device| device == symbol.device);
        let found = with_executable(executable, |executable| Ok(executable.symbols.iter().find(wanted).map(symbol_handle)))?;
        symbol.set(found.ok_or(Status::INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_iterate_symbols(executable: u64, visitor: Option<extern "C" fn(u64, u64, usize) -> Status>, data: usize) {
        let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
        let symbols = with_executable(executable, |executable| Ok(executable.symbols.clone()))?;
        symbols.iter().try_for_each(|symbol| visitor(executable, symbol_handle(symbol), data).into_result())
    }

    fn hsa_executable_symbol_get_info(symbol: In<Symbol>, attribute: u32, value: Out) {
        symbol_info(symbol.get()?, attribute, value)
    }
}
