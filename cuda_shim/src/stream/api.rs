//! The calls that make, query and wait for streams.

use super::{Operation, PRIORITIES, QueueKind, STREAMS, Stream, release_unused_queues};
use crate::abi::constants::{launch_attribute, stream_flag};
use crate::abi::{AttributeValue, Code, HostFunction, In, Out, StreamCallback};
use crate::context;
use crate::error::{Result, require};
use crate::handles::{Handle, new_handle};
use crate::memory::pool;

pub fn create(handle: Out<Handle>, flags: u32) -> Result {
    create_with_priority(handle, flags, 0)
}

pub fn create_with_priority(handle: Out<Handle>, flags: u32, priority: i32) -> Result {
    require(flags <= stream_flag::NON_BLOCKING)?;
    let kind = if flags == stream_flag::NON_BLOCKING { QueueKind::NonBlocking } else { QueueKind::Blocking };
    let stream = Stream::create(context::current()?, kind, priority.clamp(*PRIORITIES.start(), *PRIORITIES.end()))?;
    handle.set(STREAMS.insert(new_handle(), stream))
}

pub fn destroy(handle: Handle) -> Result {
    let stream = STREAMS.remove(handle)?;
    crate::launch::recent::forget_all();
    super::capture::leave(&stream);
    drop(stream.queue);
    release_unused_queues(&stream.context);
    Ok(())
}

pub fn synchronize(stream: Stream) -> Result {
    stream.forbid_capture()?;
    stream.wait()?;
    pool::release_if_idle(stream.context.device);
    Ok(())
}

pub fn query(stream: Stream) -> Result {
    stream.forbid_capture()?;
    let is_idle = stream.queue.hip.is_idle()?;
    stream.context.notice()?;
    Code::NOT_READY.unless(is_idle)
}

pub fn get_flags(stream: Stream, flags: Out<u32>) -> Result {
    flags.set(if stream.queue.is_blocking() { 0 } else { stream_flag::NON_BLOCKING })
}

pub fn get_priority(stream: Stream, priority: Out<i32>) -> Result {
    priority.set(stream.queue.priority)
}

pub fn get_id(stream: Stream, id: Out<u64>) -> Result {
    id.set(stream.queue.id)
}

pub fn get_device(stream: Stream, ordinal: Out<i32>) -> Result {
    ordinal.set(stream.context.device.ordinal)
}

pub fn get_context(stream: Stream, context: Out<Handle>) -> Result {
    context.set(stream.context.handle)
}

pub fn get_contexts(stream: Stream, context: Option<Out<Handle>>, green_context: Option<Out<Handle>>) -> Result {
    Out::set_if_wanted(context, stream.context.handle)?;
    Out::set_if_wanted(green_context, 0)
}

pub fn get_green_context(_stream: Stream, green_context: Out<Handle>) -> Result {
    green_context.set(0)
}

fn check_attribute(attribute: u32) -> Result {
    use launch_attribute::*;
    require(matches!(
        attribute,
        ACCESS_POLICY_WINDOW | SYNCHRONIZATION_POLICY | PRIORITY | MEM_SYNC_DOMAIN_MAP | MEM_SYNC_DOMAIN
    ))
}

pub fn get_attribute(stream: Stream, attribute: u32, value: Out<AttributeValue>) -> Result {
    check_attribute(attribute)?;
    let mut unset = AttributeValue::default();
    if attribute == launch_attribute::PRIORITY {
        unset[0] = stream.queue.priority as u32;
    }
    value.set(stream.queue.attributes.lock().get(&attribute).copied().unwrap_or(unset))
}

pub fn set_attribute(stream: Stream, attribute: u32, In(value): In<AttributeValue>) -> Result {
    check_attribute(attribute)?;
    stream.queue.attributes.lock().insert(attribute, value);
    Ok(())
}

pub fn copy_attributes(to: Stream, from: Stream) -> Result {
    let attributes = from.queue.attributes.lock().clone();
    *to.queue.attributes.lock() = attributes;
    Ok(())
}

pub fn launch_host_function(stream: Stream, function: HostFunction, data: usize) -> Result {
    stream.submit(Operation::Host { function, data })
}

/// The mode says only how the calling thread of the driver's would wait.
pub fn launch_host_function_with_mode(stream: Stream, function: HostFunction, data: usize, _mode: u32) -> Result {
    launch_host_function(stream, function, data)
}

pub fn add_callback(handle: Handle, callback: StreamCallback, data: usize, flags: u32) -> Result {
    require(flags == 0)?;
    let stream = Stream::from_handle(handle)?;
    stream.forbid_capture()?;
    stream.call(move |state| callback(handle, state as u32, data))
}
