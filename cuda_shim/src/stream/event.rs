//! Events. Each recording is a new HIP event, so a wait always means the recording that was the latest then.

use std::sync::{Arc, Weak};

use hip_backend::hip;
use parking_lot::Mutex;

use super::capture::{self, Capture};
use super::{Operation, Stream};
use crate::abi::constants::event_flag;
use crate::abi::{Code, Out};
use crate::context::{self, Context};
use crate::error::{Result, require, unsupported};
use crate::handles::{Handle, handle_table, new_handle};

handle_table!(EVENTS: Arc<Event>, INVALID_HANDLE);

pub struct Event {
    pub handle: Handle,
    pub context: Arc<Context>,
    is_timed: bool,
    recording: Mutex<Recording>,
}

#[derive(Clone)]
enum Recording {
    Never,
    Queued(Arc<hip::Event>),
    /// The capture, which an event must not keep alive, and the nodes that the event stands for.
    Captured(Weak<Capture>, Vec<Handle>),
}

impl Event {
    pub fn record_now(&self, stream: &Stream) -> Result {
        *self.recording.lock() = Recording::Queued(Arc::new(stream.queue.hip.mark(self.is_timed)?));
        Ok(())
    }

    pub fn hold_up(&self, stream: &Stream) -> Result {
        self.queued()?.map_or(Ok(()), |event| Ok(stream.queue.hip.wait_for(&event)?))
    }

    /// An event that was never recorded counts as complete.
    fn queued(&self) -> Result<Option<Arc<hip::Event>>> {
        match self.recording.lock().clone() {
            Recording::Never => Ok(None),
            Recording::Queued(event) => Ok(Some(event)),
            Recording::Captured(capture, _) => Err(open(&capture)?.spoil(Code::CAPTURED_EVENT)),
        }
    }
}

fn open(capture: &Weak<Capture>) -> Result<Arc<Capture>> {
    capture.upgrade().filter(|capture| capture.is_open()).ok_or_else(|| Code::INVALID_VALUE.into())
}

pub fn create(handle: Out<Handle>, flags: u32) -> Result {
    require(flags & !(event_flag::BLOCKING_SYNC | event_flag::DISABLE_TIMING | event_flag::INTERPROCESS) == 0)?;
    if flags & event_flag::INTERPROCESS != 0 {
        return Err(unsupported("sharing an event between processes"));
    }
    let is_timed = flags & event_flag::DISABLE_TIMING == 0;
    let event =
        Event { handle: new_handle(), context: context::current()?, is_timed, recording: Mutex::new(Recording::Never) };
    handle.set(EVENTS.insert(event.handle, Arc::new(event)))
}

pub fn destroy(handle: Handle) -> Result {
    EVENTS.remove(handle).map(drop)
}

pub fn record(event: Arc<Event>, stream: Stream) -> Result {
    record_with_flags(event, stream, 0)
}

pub fn record_with_flags(event: Arc<Event>, stream: Stream, flags: u32) -> Result {
    require(flags <= event_flag::RECORD_EXTERNAL)?;
    Code::INVALID_HANDLE.unless(event.context.id == stream.context.id)?;
    let membership = stream.queue.capture.lock().clone();
    match membership {
        Some(point) if flags == 0 => point
            .capture
            .check()
            .map(|()| *event.recording.lock() = Recording::Captured(Arc::downgrade(&point.capture), point.tips)),
        _ => stream.submit(Operation::Record(event)),
    }
}

pub fn wait_in_stream(stream: Stream, event: Arc<Event>, flags: u32) -> Result {
    require(flags <= event_flag::WAIT_EXTERNAL)?;
    let recording = event.recording.lock().clone();
    match (recording, stream.capture_for_work()?) {
        (Recording::Captured(capture, tips), _) if flags == 0 => capture::join(&stream, &open(&capture)?, &tips),
        (Recording::Queued(_), Some(capture)) if flags == 0 => Err(capture.spoil(Code::STREAM_CAPTURE_ISOLATION)),
        (Recording::Never, _) if flags == 0 => Ok(()),
        _ => stream.submit(Operation::Wait(event)),
    }
}

pub fn query(event: Arc<Event>) -> Result {
    let is_complete = event.queued()?.map_or(Ok(true), |event| event.is_complete())?;
    event.context.notice()?;
    Code::NOT_READY.unless(is_complete)
}

pub fn synchronize(event: Arc<Event>) -> Result {
    event.context.check()?;
    event.queued()?.map_or(Ok(()), |queued| event.context.wait_for(&queued))
}

pub fn get_elapsed_time(milliseconds: Out<f32>, start: Arc<Event>, end: Arc<Event>) -> Result {
    Code::INVALID_HANDLE.unless(start.is_timed && end.is_timed && start.context.id == end.context.id)?;
    start.context.check()?;
    let (start, end) = start.queued()?.zip(end.queued()?).ok_or(Code::INVALID_HANDLE)?;
    Code::NOT_READY.unless(start.is_complete()? && end.is_complete()?)?;
    milliseconds.set(end.milliseconds_since(&start)?)
}

/// The legacy stream is made to wait for the streams that it would not wait for by itself.
pub fn record_for_context(context: Arc<Context>, event: Arc<Event>) -> Result {
    capture::forbid_in_context(&context)?;
    let stream = Stream { queue: context.legacy_queue.clone(), context };
    stream.context.mark_all()?.iter().try_for_each(|mark| stream.queue.hip.wait_for(mark))?;
    record(event, stream)
}

pub fn wait_in_context(context: Arc<Context>, event: Arc<Event>) -> Result {
    capture::forbid_in_context(&context)?;
    let mut queues = context.queues.lock().clone();
    queues.push(context.legacy_queue.clone());
    queues.into_iter().try_for_each(|queue| event.hold_up(&Stream { context: context.clone(), queue }))
}
