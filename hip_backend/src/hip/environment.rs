//! HIP takes its settings only from the environment, as it starts.

use std::env;

use crate::{Gpu, platform};

/// Streams beyond this many share hardware queues, and one that waits holds up its neighbour. CUDA has 8 and allows 32.
/// A Radeon has so few slots for all processes that it keeps HIP's default unless the user asks for more.
const SOFTWARE_QUEUES: u32 = 8;
const MOST_QUEUES: u32 = 32;

/// Runs `start` in an environment that suits the shim, and then puts the program's own back.
pub fn with_our_settings<T>(gpu: Gpu, start: impl FnOnce() -> T) -> T {
    let wanted = env::var("CUDA_DEVICE_MAX_CONNECTIONS").ok().and_then(|count| count.parse::<u32>().ok());
    let queues = wanted.or((gpu == Gpu::Software).then_some(SOFTWARE_QUEUES));
    let queues = queues.map(|count| count.clamp(1, MOST_QUEUES).to_string().into());
    let mut changes = vec![("GPU_MAX_HW_QUEUES", queues), ("HIP_SKIP_ABORT_ON_GPU_ERROR", Some("1".into()))];
    changes.retain(|(name, _)| env::var_os(name).is_none());
    // HIP would apply this one to its own order of devices, which is not CUDA's.
    changes.push(("CUDA_VISIBLE_DEVICES", None));
    platform::with_environment(changes, start)
}
