//! Which copy of NVIDIA's library a call is meant for. One Python process may hold those of CUDA 12 and 13.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use once_cell::sync::OnceCell;

use super::dlsym::next_dlsym;
use crate::report;

/// How many copies of one library `dlsym` can hand out hooks for.
pub const SLOTS: usize = 4;

/// A loader handle. None is ever closed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Library(usize);

/// All versions of one library.
pub struct Family {
    /// Functions that we do not export, of which every version has one.
    markers: &'static [&'static CStr],
    sonames: &'static [&'static CStr],
    slots: [OnceCell<Library>; SLOTS],
}

impl Library {
    pub fn from_handle(handle: *mut c_void) -> Self {
        Self(handle as usize)
    }

    /// # Safety
    /// `name` is a C string.
    unsafe fn loaded(name: *const c_char) -> Option<Self> {
        // SAFETY: `RTLD_NOLOAD` runs no code.
        let handle = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Self::from_handle(handle))
    }

    fn containing(address: *const ()) -> Option<Self> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `dladdr` takes any address, and fills `info` when it succeeds.
        unsafe {
            (libc::dladdr(address.cast(), info.as_mut_ptr()) != 0)
                .then(|| Self::loaded(info.assume_init().dli_fname))?
        }
    }

    pub fn symbol(self, name: &CStr) -> Option<*const ()> {
        // SAFETY: the handle is the loader's.
        let address = unsafe { next_dlsym()(self.0 as *mut c_void, name.as_ptr()) };
        (!address.is_null()).then_some(address.cast_const().cast())
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F>(self, name: &CStr) -> Option<F> {
        // SAFETY: the same contract.
        self.symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    pub fn slot(self, family: &Family) -> Option<usize> {
        let slot = family.slots.iter().position(|slot| *slot.get_or_init(|| self) == self);
        if slot.is_none() {
            report::tell_once(&format!(
                "more than {SLOTS} copies of {} are loaded, and the last gives no PTX. Install only one.",
                family.sonames[0].to_string_lossy()
            ));
        }
        slot
    }
}

impl Family {
    pub const fn new(markers: &'static [&'static CStr], sonames: &'static [&'static CStr]) -> Self {
        Self { markers, sonames, slots: [const { OnceCell::new() }; SLOTS] }
    }

    pub fn in_slot(&self, slot: usize) -> Option<Library> {
        self.slots[slot].get().copied()
    }

    /// The copy that is `scope` or among its dependencies.
    pub fn visible_in(&self, scope: Library) -> Option<Library> {
        self.markers.iter().find_map(|marker| scope.symbol(marker)).and_then(Library::containing)
    }

    /// The copy that the loader would bind the code at `caller` to.
    pub fn visible_from(&self, caller: *const ()) -> Option<Library> {
        self.visible_in(Library::from_handle(libc::RTLD_DEFAULT))
            .or_else(|| self.visible_in(Library::containing(caller)?))
    }

    /// For an exported hook. After a tail call, the return address is in a library that knows nothing of NVIDIA's.
    pub fn linked_by(&self, caller: *const ()) -> Option<Library> {
        // SAFETY: the names are C strings.
        let any_loaded = || self.sonames.iter().find_map(|name| unsafe { Library::loaded(name.as_ptr()) });
        self.visible_from(caller).or_else(any_loaded)
    }
}
