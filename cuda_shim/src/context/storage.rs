//! Values that CUDA's runtime keeps with a context, through a private table. It looks one up before nearly every call.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use super::stack;
use crate::abi::error::Result;
use crate::abi::handles::Handle;
use crate::abi::{Code, Out, StorageDestructor};

#[derive(Clone, Copy)]
struct Stored {
    value: usize,
    destructor: Option<StorageDestructor>,
}

/// By the context's handle and the runtime's key.
static VALUES: RwLock<BTreeMap<(Handle, usize), Stored>> = RwLock::new(BTreeMap::new());

pub fn put(context: Handle, key: usize, value: usize, destructor: Option<StorageDestructor>) -> Result {
    VALUES.write().insert((stack::handle_or_current(context)?, key), Stored { value, destructor });
    Ok(())
}

pub fn delete(context: Handle, key: usize) -> Result {
    VALUES.write().remove(&(stack::handle_or_current(context)?, key));
    Ok(())
}

pub fn get(value: Out<usize>, context: Handle, key: usize) -> Result {
    value.set(VALUES.read().get(&(stack::handle_or_current(context)?, key)).ok_or(Code::INVALID_HANDLE)?.value)
}

pub(super) fn destroy_values(context: Handle) {
    let own = (context, 0)..=(context, usize::MAX);
    // No lock is held during a destructor, which calls the driver.
    let values: Vec<_> = VALUES.read().range(own.clone()).map(|(&(_, key), &stored)| (key, stored)).collect();
    for (key, Stored { value, destructor }) in values {
        if let Some(destructor) = destructor {
            destructor(context, key, value);
        }
    }
    VALUES.write().retain(|key, _| !own.contains(key));
}
