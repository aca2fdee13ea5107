//! Streams, and the work that is put in them.

pub mod api;
pub mod callbacks;
pub mod capture;
pub mod event;
mod operation;
mod per_thread;
pub mod values;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hip_backend::hip;
pub use operation::Operation;
use parking_lot::Mutex;
pub use per_thread::with_per_thread_default;

use crate::abi::{Argument, AttributeValue, Code};
use crate::context::{self, Context};
use crate::device::Device;
use crate::error::Result;
use crate::handles::{Handle, Table};

/// From the greatest to the default, which is the least in CUDA. HIP has one more below that.
pub const PRIORITIES: RangeInclusive<i32> = -1..=0;

const LEGACY_HANDLE: Handle = 1;
const PER_THREAD_HANDLE: Handle = 2;

static STREAMS: Table<Stream> = Table::new(Code::INVALID_HANDLE);

#[derive(Clone)]
pub struct Stream {
    pub context: Arc<Context>,
    pub queue: Arc<Queue>,
}

/// A stream apart from its context, which owns it.
pub struct Queue {
    pub id: u64,
    pub hip: hip::Stream,
    kind: QueueKind,
    priority: i32,
    capture: Mutex<Option<capture::Membership>>,
    /// None of them changes a result.
    attributes: Mutex<BTreeMap<u32, AttributeValue>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum QueueKind {
    Legacy,
    Blocking,
    NonBlocking,
}

impl Queue {
    fn new(hip: hip::Stream, kind: QueueKind, priority: i32) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, hip, kind, priority, capture: Mutex::new(None), attributes: Mutex::default() }
    }

    pub fn legacy(device: &Device) -> Self {
        Self::new(hip::Stream::null(device.hip), QueueKind::Legacy, 0)
    }

    pub fn is_blocking(&self) -> bool {
        self.kind != QueueKind::NonBlocking
    }
}

impl Stream {
    fn create(context: Arc<Context>, kind: QueueKind, priority: i32) -> Result<Self> {
        let hip = hip::Stream::new(context.device.hip, kind == QueueKind::Blocking, priority)?;
        let queue = Arc::new(Queue::new(hip, kind, priority));
        context.queues.lock().push(queue.clone());
        release_unused_queues(&context);
        Ok(Self { context, queue })
    }

    /// What the null handle stands for in this call.
    pub fn default() -> Result<Self> {
        Self::from_handle(0)
    }

    pub fn from_handle(handle: Handle) -> Result<Self> {
        match explicit_handle(handle) {
            PER_THREAD_HANDLE => per_thread::stream(context::current()?),
            LEGACY_HANDLE => context::current().map(|context| Self { queue: context.legacy_queue.clone(), context }),
            _ => STREAMS.get(handle).and_then(|stream| stream.context.check().map(|()| stream)),
        }
    }

    /// Starts the work, or adds it to the graph that this stream is captured into.
    pub fn submit(&self, operation: Operation) -> Result {
        match self.capture_for_work()? {
            Some(capture) => capture.add(self, operation),
            None => operation.run(self),
        }
    }

    pub fn wait(&self) -> Result {
        self.context.wait_for(&self.queue.hip.mark(false)?)
    }
}

/// Replaces the null handle by what it stands for in this call.
#[inline]
pub fn explicit_handle(handle: Handle) -> Handle {
    match handle {
        0 if per_thread::is_default() => PER_THREAD_HANDLE,
        0 => LEGACY_HANDLE,
        _ => handle,
    }
}

#[inline]
pub fn is_of_current_context(handle: Handle) -> bool {
    handle <= PER_THREAD_HANDLE
}

impl Argument for Stream {
    unsafe fn from_word(handle: usize) -> Result<Self> {
        Self::from_handle(handle)
    }
}

/// A queue that only its context still holds goes when its work is done.
fn release_unused_queues(context: &Context) {
    let is_unused = |queue: &mut Arc<Queue>| Arc::strong_count(queue) == 1 && queue.hip.is_idle() == Ok(true);
    let unused: Vec<_> = context.queues.lock().extract_if(.., is_unused).collect();
    drop(unused);
}

pub fn forget_context(context: &Context) {
    STREAMS.remove_where(|stream| stream.context.id == context.id);
    event::EVENTS.remove_where(|event| event.context.id == context.id);
    capture::forget_context(context);
}
