//! Each thread's recent launches. Repeating one needs no look-up, no reference count and no shared lock, which
//! together would cost half as much again as HIP's own launch. Only [`super::OwnMemory`] looks anything up.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hip_backend::hip::{self, Geometry};
use jit::Parameter;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use try_lock::TryLock;

use super::{Arguments, Launch, PlainCode, is_grid_valid};
use crate::abi::Array;
use crate::context::stack;
use crate::handles::Handle;
use crate::stream::{self, Queue, Stream, capture};

const MOST_REMEMBERED: usize = 896;

/// Goes up whenever a launch that was valid may no longer be.
static GENERATION: AtomicU64 = AtomicU64::new(0);
static THREADS: Mutex<Vec<Weak<TryLock<Recent>>>> = Mutex::new(Vec::new());

thread_local! {
    static RECENT: Arc<TryLock<Recent>> = {
        let recent = Arc::default();
        let mut threads = THREADS.lock();
        threads.retain(|thread| thread.strong_count() > 0);
        threads.push(Arc::downgrade(&recent));
        recent
    };
}

#[derive(Default)]
struct Recent {
    generation: u64,
    launches: FxHashMap<Key, Ready>,
}

/// All that decides where a launch goes and whether it is valid, except for its grid.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    function: Handle,
    stream: Handle,
    context: Handle,
    /// The block and the dynamic shared memory.
    shape: u128,
}

impl Hash for Key {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let handles = self.function ^ self.stream.rotate_left(21) ^ self.context.rotate_left(42);
        hasher.write_u64(handles as u64 ^ self.shape as u64 ^ (self.shape >> 68) as u64);
    }
}

struct Ready {
    arguments: Arguments,
    parameters: SmallVec<[Parameter; 16]>,
    code: PlainCode,
    /// Without its context or the module: this may be the last holder, and freeing their memory waits for the GPU.
    queue: Arc<Queue>,
}

/// A launch as the program names it, at the time of its call.
#[derive(Clone, Copy)]
pub struct Request {
    key: Key,
    generation: u64,
}

impl Request {
    #[inline(always)]
    pub fn new(function: Handle, stream: Handle, geometry: &Geometry) -> Self {
        let (stream, [x, y, z]) = (stream::explicit_handle(stream), geometry.block);
        let context = if stream::is_of_current_context(stream) { stack::top().unwrap_or(0) } else { 0 };
        let shape =
            [geometry.dynamic_shared_bytes, z, y, x].into_iter().fold(0, |shape, size| shape << 32 | u128::from(size));
        let key = Key { function, stream, context, shape };
        Self { key, generation: GENERATION.load(Ordering::Acquire) }
    }

    /// Whether the kernel was launched. If not, the long way launches it or says why it cannot.
    #[inline(always)]
    pub fn repeat(&self, geometry: &Geometry, parameters: Array<Array<u8>>, extra: Array<Array<u8>>) -> bool {
        if geometry.cooperative || capture::is_any_open() || hip::fault().is_some() {
            return false;
        }
        let Ok(recent) = RECENT.try_with(Arc::as_ptr) else { return false };
        // SAFETY: this thread's own reference lasts until the thread ends.
        let Some(mut recent) = unsafe { &*recent }.try_lock() else { return false };
        recent.generation == self.generation
            && recent.launches.get_mut(&self.key).is_some_and(|ready| ready.run(geometry, parameters, extra))
    }

    pub(super) fn remember(&self, launch: Launch, code: PlainCode, stream: Stream) {
        let Launch { function, arguments, .. } = launch;
        let parameters = SmallVec::from_slice(&function.interface().parameters);
        let remember = |recent: &Arc<TryLock<Recent>>| {
            let Some(mut recent) = recent.try_lock() else { return };
            if recent.generation != self.generation || recent.launches.len() == MOST_REMEMBERED {
                recent.launches.clear();
            }
            recent.generation = self.generation;
            recent.launches.insert(self.key, Ready { arguments, parameters, code, queue: stream.queue });
        };
        // An exiting thread has nowhere to keep it.
        RECENT.try_with(remember).ok();
    }
}

impl Ready {
    #[inline(always)]
    fn run(&mut self, geometry: &Geometry, parameters: Array<Array<u8>>, extra: Array<Array<u8>>) -> bool {
        if !is_grid_valid(geometry) || self.arguments.set_parameters(&self.parameters, parameters, extra).is_err() {
            return false;
        }
        if let Some(own_memory) = &self.code.own_memory {
            own_memory.describe(&mut self.arguments);
        }
        // SAFETY: every translated kernel takes one argument, laid out as `Arguments` lays it out. At exit,
        // `close` waits for this thread's lock.
        unsafe { self.code.function.launch_uncounted(&self.queue.hip, geometry, self.arguments.bytes()) }.is_ok()
    }
}

/// Must follow whatever makes a valid launch invalid.
pub fn outdate() {
    GENERATION.fetch_add(1, Ordering::AcqRel);
}

/// Also lets go of functions and streams, whose handles have been removed.
pub fn forget_all() {
    outdate();
    // A thread may be held up in a launch by a full queue. It lets go of its objects at its next one.
    clear_idle_threads();
}

/// Waits for the launches in progress, and lets no other start here. Returns whether they all ended.
pub fn close() -> bool {
    let start = Instant::now();
    while !clear_idle_threads() {
        if start.elapsed() > hip::EXIT_PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    true
}

/// Returns whether that was all of them.
fn clear_idle_threads() -> bool {
    let threads: Vec<_> = THREADS.lock().iter().filter_map(Weak::upgrade).collect();
    // The objects are dropped outside the locks.
    let taken: Vec<_> =
        threads.iter().filter_map(|thread| Some(thread.try_lock()?.launches.drain().collect::<Vec<_>>())).collect();
    taken.len() == threads.len()
}
