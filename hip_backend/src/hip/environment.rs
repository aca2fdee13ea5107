//! HIP takes its settings only from the environment, as it starts.

use std::env;

use crate::platform;

/// Streams beyond this many share hardware queues, and one that waits holds up its neighbour. This is CUDA's figure.
const HARDWARE_QUEUES: &str = "8";

/// Runs `start` in an environment that suits the shim, and then puts the program's own back.
pub fn with_our_settings<T>(start: impl FnOnce() -> T) -> T {
    let queues = env::var_os("CUDA_DEVICE_MAX_CONNECTIONS").unwrap_or_else(|| HARDWARE_QUEUES.into());
    let mut changes = vec![("GPU_MAX_HW_QUEUES", Some(queues)), ("HIP_SKIP_ABORT_ON_GPU_ERROR", Some("1".into()))];
    changes.retain(|(name, _)| env::var_os(name).is_none());
    // HIP would apply this one to its own order of devices, which is not CUDA's.
    changes.push(("CUDA_VISIBLE_DEVICES", None));
    platform::with_environment(changes, start)
}
