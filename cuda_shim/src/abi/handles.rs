//! Handles are numbers that are never reused, and never pointers. So a stale or foreign one is only a failed look-up.
//! Kernels read texture and surface objects, so theirs are device addresses.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::abi::Code;
use crate::abi::error::Result;

pub type Handle = usize;

/// Handles look like aligned pointers, since programs keep them as such.
pub fn new_handle() -> Handle {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1c00_0000_0000);
    NEXT.fetch_add(16, Ordering::Relaxed)
}

pub struct Table<T> {
    objects: RwLock<FxHashMap<Handle, T>>,
    if_missing: Code,
}

impl<T: Clone> Table<T> {
    pub const fn new(if_missing: Code) -> Self {
        Self { objects: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)), if_missing }
    }

    pub fn insert(&self, handle: Handle, object: T) -> Handle {
        self.objects.write().insert(handle, object);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<T> {
        self.objects.read().get(&handle).cloned().ok_or_else(|| self.if_missing.into())
    }

    pub fn remove(&self, handle: Handle) -> Result<T> {
        let removed = self.objects.write().remove(&handle);
        removed.ok_or_else(|| self.if_missing.into())
    }

    pub fn all(&self) -> Vec<T> {
        self.objects.read().values().cloned().collect()
    }
}

/// Declares the table of a kind of object, and lets API functions take such an object as an argument.
macro_rules! handle_table {
    ($table:ident: $type:ty, $if_missing:ident) => {
        pub static $table: $crate::abi::handles::Table<$type> =
            $crate::abi::handles::Table::new($crate::abi::Code::$if_missing);

        impl $crate::abi::Argument for $type {
            unsafe fn from_word(handle: usize) -> $crate::abi::error::Result<Self> {
                $table.get(handle)
            }
        }
    };
}
pub(crate) use handle_table;
