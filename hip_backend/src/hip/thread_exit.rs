//! The destructors of HIP's thread-local objects.
//!
//! They are given to keys of POSIX threads, since the C library's own way has two faults with HIP 6:
//!
//! - It takes the loader's lock, so a library's constructor could not wait for a host function on HIP's thread.
//! - It destroys the main thread's objects before the exit handlers, and HIP's handler then uses one.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use parking_lot::Mutex;

use crate::platform;

type Destructor = unsafe extern "C" fn(*mut c_void);

pub(super) fn take_over(inside_hip: *const ()) {
    // SAFETY: the replacement has the type that the C++ ABI specifies.
    unsafe { platform::redirect_import(inside_hip, c"__cxa_thread_atexit", register as *const ()) };
}

/// HIP has one object for each destructor.
unsafe extern "C" fn register(destructor: Destructor, object: *mut c_void, _library: *mut c_void) -> c_int {
    static KEYS: Mutex<BTreeMap<usize, Option<libc::pthread_key_t>>> = Mutex::new(BTreeMap::new());
    let key = *KEYS.lock().entry(destructor as usize).or_insert_with(|| {
        let mut key = 0;
        // SAFETY: the result goes to a local, and HIP is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(destructor)) } == 0).then_some(key)
    });
    // SAFETY: the key is live.
    key.map_or(-1, |key| unsafe { libc::pthread_setspecific(key, object) })
}
