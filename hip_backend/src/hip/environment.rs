//! HIP takes its settings only from the environment, as it starts.

use std::env;
use std::ffi::{CString, OsString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

/// Streams beyond this many share hardware queues, and one that waits holds up its neighbour. This is CUDA's figure.
const HARDWARE_QUEUES: &str = "8";

/// Runs `start` in an environment that suits the shim, and then puts the program's own back.
pub fn with_our_settings<T>(start: impl FnOnce() -> T) -> T {
    // HIP would apply this one to its own order of devices, which is not CUDA's.
    let mut variables: Vec<_> = env::vars_os().filter(|(name, _)| name != "CUDA_VISIBLE_DEVICES").collect();
    let queues = env::var_os("CUDA_DEVICE_MAX_CONNECTIONS").unwrap_or_else(|| HARDWARE_QUEUES.into());
    let defaults = [("GPU_MAX_HW_QUEUES", queues), ("HIP_SKIP_ABORT_ON_GPU_ERROR", "1".into())];
    variables.extend(
        defaults.into_iter().filter(|(name, _)| env::var_os(name).is_none()).map(|(name, value)| (name.into(), value)),
    );

    // `setenv` could free the list under a thread that is reading it. A whole new list, never freed, harms no reader.
    let line = |(name, value): (OsString, OsString)| CString::new([name, value].join("=".as_ref()).into_vec()).ok();
    let lines = variables.into_iter().filter_map(line).map(CString::into_raw).chain([std::ptr::null_mut()]);
    let ours = lines.collect::<Vec<_>>().leak().as_mut_ptr();
    // SAFETY: the C library defines this pointer, and it always points to a whole list.
    let current = unsafe { &environ };
    let programs = current.swap(ours, Ordering::SeqCst);
    let result = start();
    // A variable that another thread has set meanwhile must not be lost.
    current.compare_exchange(ours, programs, Ordering::SeqCst, Ordering::SeqCst).ok();
    result
}
