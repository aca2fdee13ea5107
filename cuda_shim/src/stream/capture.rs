//! Stream capture. It is done here and HIP never sees it, so compiling, loading and allocating cannot spoil one.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::{Operation, Queue, QueueKind, Stream};
use crate::abi::constants::{capture_mode, capture_status, stream_flag};
use crate::abi::{Array, Code, Out};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result, require};
use crate::graph::memory::GraphMemory;
use crate::graph::{EdgeData, Graph};
use crate::handles::Handle;

/// Lets work skip the search for a capture.
static OPEN_CAPTURES: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn is_any_open() -> bool {
    OPEN_CAPTURES.load(Ordering::Relaxed) > 0
}

pub struct Capture {
    id: u64,
    graph: Arc<Graph>,
    origin_queue: u64,
    /// The only thread that may end it, unless its mode is relaxed.
    thread: Option<ThreadId>,
    state: Mutex<State>,
}

struct State {
    status: u32,
    members: Vec<Arc<Queue>>,
    /// The last nodes of members that were destroyed.
    loose_ends: Vec<Handle>,
}

/// A point in a capture: the nodes that the next one will depend on.
#[derive(Clone)]
pub struct Membership {
    pub capture: Arc<Capture>,
    pub tips: Vec<Handle>,
    /// One for each tip. Kept here because a query lends them to the caller.
    edge_data: Vec<EdgeData>,
}

impl Membership {
    fn at_start(capture: Arc<Capture>) -> Self {
        Self { capture, tips: Vec::new(), edge_data: Vec::new() }
    }

    fn extend(&mut self, nodes: &[Handle]) {
        for &node in nodes {
            if !self.tips.contains(&node) {
                self.tips.push(node);
            }
        }
        self.edge_data.resize(self.tips.len(), 0);
    }
}

impl Capture {
    pub fn is_open(&self) -> bool {
        self.state.lock().status != capture_status::NONE
    }

    pub fn check(&self) -> Result {
        Code::STREAM_CAPTURE_INVALIDATED.unless(self.state.lock().status == capture_status::ACTIVE)
    }

    /// Invalidates the capture, because of `error`.
    pub fn spoil(&self, error: Code) -> Error {
        let mut state = self.state.lock();
        if state.status == capture_status::ACTIVE {
            state.status = capture_status::INVALIDATED;
        }
        error.into()
    }

    pub fn add(&self, stream: &Stream, operation: Operation) -> Result {
        let mut membership = stream.queue.capture.lock();
        let membership = membership.as_mut().ok_or(Code::STREAM_CAPTURE_INVALIDATED)?;
        let node = self.graph.add(operation, &membership.tips, &[])?;
        membership.tips.clear();
        membership.extend(&[node]);
        Ok(())
    }

    /// Memory of this capture that is free by the time that `stream` gets here, or else new memory.
    pub fn memory_for(&self, stream: &Stream, device: &'static Device, bytes: u64) -> Result<Arc<GraphMemory>> {
        let tips = stream.queue.capture.lock().as_ref().map(|membership| membership.tips.clone()).unwrap_or_default();
        let fitting = self
            .graph
            .memory_freed_before(&tips)
            .into_iter()
            .filter(|memory| memory.device == device && memory.bytes >= bytes);
        fitting.min_by_key(|memory| memory.bytes).map_or_else(|| GraphMemory::new(device, bytes), Ok)
    }

    /// Releases every stream. Returns the status so far, and the last nodes of all members.
    fn close(&self) -> (u32, Vec<Handle>) {
        let closed = State { status: capture_status::NONE, members: Vec::new(), loose_ends: Vec::new() };
        let State { status, members, mut loose_ends } = std::mem::replace(&mut *self.state.lock(), closed);
        if status != capture_status::NONE {
            OPEN_CAPTURES.fetch_sub(1, Ordering::Relaxed);
        }
        loose_ends
            .extend(members.iter().filter_map(|queue| queue.capture.lock().take()).flat_map(|member| member.tips));
        (status, loose_ends)
    }
}

impl Queue {
    fn capture(&self) -> Option<Arc<Capture>> {
        self.capture.lock().as_ref().map(|membership| membership.capture.clone())
    }
}

fn captures_in(context: &Context, condition: impl Fn(&Queue) -> bool) -> Vec<Arc<Capture>> {
    if !is_any_open() {
        return Vec::new();
    }
    context.queues.lock().iter().filter(|queue| condition(queue)).filter_map(|queue| queue.capture()).collect()
}

fn spoil_all(captures: &[Arc<Capture>], error: Code) -> Result {
    captures.iter().map(|capture| Err(capture.spoil(error))).fold(Ok(()), Result::and)
}

impl Stream {
    /// The capture that takes this stream's work, if there is one.
    pub fn capture_for_work(&self) -> Result<Option<Arc<Capture>>> {
        if self.queue.kind == QueueKind::Legacy {
            return spoil_all(&captures_in(&self.context, Queue::is_blocking), Code::STREAM_CAPTURE_IMPLICIT)
                .map(|()| None);
        }
        self.queue.capture().map(|capture| capture.check().map(|()| capture)).transpose()
    }

    /// For what a graph cannot hold.
    pub fn forbid_capture(&self) -> Result {
        spoil_all(self.capture_for_work()?.as_slice(), Code::STREAM_CAPTURE_UNSUPPORTED)
    }
}

pub fn forbid_in_context(context: &Context) -> Result {
    spoil_all(&captures_in(context, |_| true), Code::STREAM_CAPTURE_UNSUPPORTED)
}

pub fn forget_context(context: &Context) {
    captures_in(context, |_| true).iter().for_each(|capture| drop(capture.close()));
}

/// Makes `stream` part of a capture, after the nodes `tips`.
pub fn join(stream: &Stream, capture: &Arc<Capture>, tips: &[Handle]) -> Result {
    capture.check()?;
    if stream.queue.kind == QueueKind::Legacy {
        return Err(capture.spoil(Code::STREAM_CAPTURE_IMPLICIT));
    }
    match &mut *stream.queue.capture.lock() {
        Some(own) if own.capture.id == capture.id => own.extend(tips),
        Some(own) => return spoil_all(&[own.capture.clone(), capture.clone()], Code::STREAM_CAPTURE_MERGE),
        none => {
            none.insert(Membership::at_start(capture.clone())).extend(tips);
            capture.state.lock().members.push(stream.queue.clone());
        }
    }
    Ok(())
}

/// For a stream that is destroyed.
pub fn leave(stream: &Stream) {
    let Some(Membership { capture, tips, .. }) = stream.queue.capture.lock().take() else { return };
    capture.state.lock().loose_ends.extend(tips);
    if capture.origin_queue == stream.queue.id {
        capture.close();
    }
}

pub fn begin(stream: Stream) -> Result {
    begin_with_mode(stream, capture_mode::GLOBAL)
}

pub fn begin_with_mode(stream: Stream, mode: u32) -> Result {
    begin_into(stream, Graph::new(), Array::NULL, Array::NULL, 0, mode)
}

pub fn begin_into(
    stream: Stream,
    graph: Arc<Graph>,
    nodes: Array<Handle>,
    _: Array<EdgeData>,
    count: usize,
    mode: u32,
) -> Result {
    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let nodes = nodes.slice(count)?;
    require(mode <= capture_mode::RELAXED)?;
    graph.check_members(nodes)?;
    Code::STREAM_CAPTURE_UNSUPPORTED.unless(stream.queue.kind != QueueKind::Legacy)?;
    let mut membership = stream.queue.capture.lock();
    Code::ILLEGAL_STATE.unless(membership.is_none())?;
    let capture = Arc::new(Capture {
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        graph,
        origin_queue: stream.queue.id,
        thread: (mode != capture_mode::RELAXED).then(|| std::thread::current().id()),
        state: Mutex::new(State {
            status: capture_status::ACTIVE,
            members: vec![stream.queue.clone()],
            loose_ends: Vec::new(),
        }),
    });
    OPEN_CAPTURES.fetch_add(1, Ordering::Relaxed);
    membership.insert(Membership::at_start(capture)).extend(nodes);
    Ok(())
}

pub fn end(stream: Stream, graph: Option<Out<Handle>>) -> Result {
    let Membership { capture, tips, .. } = stream.queue.capture.lock().clone().ok_or(Code::ILLEGAL_STATE)?;
    Out::set_if_wanted(graph, 0)?;
    if capture.origin_queue != stream.queue.id {
        return Err(capture.spoil(Code::STREAM_CAPTURE_UNMATCHED));
    }
    let (status, ends) = capture.close();
    Code::STREAM_CAPTURE_WRONG_THREAD
        .unless(capture.thread.is_none_or(|thread| thread == std::thread::current().id()))?;
    Code::STREAM_CAPTURE_INVALIDATED.unless(status == capture_status::ACTIVE)?;
    let joined = capture.graph.with_ancestors(&tips);
    Code::STREAM_CAPTURE_UNJOINED.unless(ends.iter().all(|node| joined.contains(node)))?;
    graph.map_or(Ok(()), |graph| graph.set(capture.graph.give_to_caller()))
}

pub fn get_status(stream: Stream, status: Out<u32>) -> Result {
    get_id(stream, status, None)
}

pub fn get_id(stream: Stream, status: Out<u32>, id: Option<Out<u64>>) -> Result {
    get_info(stream, status, id, None, None, None)
}

pub fn get_info(
    stream: Stream,
    status: Out<u32>,
    id: Option<Out<u64>>,
    graph: Option<Out<Handle>>,
    tips: Option<Out<*const Handle>>,
    tip_count: Option<Out<usize>>,
) -> Result {
    get_info_with_edges(stream, status, id, graph, tips, None, tip_count)
}

pub fn get_info_with_edges(
    stream: Stream,
    status: Out<u32>,
    id: Option<Out<u64>>,
    graph: Option<Out<Handle>>,
    tips: Option<Out<*const Handle>>,
    edge_data: Option<Out<*const EdgeData>>,
    tip_count: Option<Out<usize>>,
) -> Result {
    if stream.queue.kind == QueueKind::Legacy {
        Code::STREAM_CAPTURE_IMPLICIT.unless(captures_in(&stream.context, Queue::is_blocking).is_empty())?;
    }
    let Some(membership) = &*stream.queue.capture.lock() else { return status.set(capture_status::NONE) };
    status.set(membership.capture.state.lock().status)?;
    Out::set_if_wanted(id, membership.capture.id)?;
    Out::set_if_wanted(graph, membership.capture.graph.handle)?;
    Out::set_if_wanted(tips, membership.tips.as_ptr())?;
    Out::set_if_wanted(edge_data, membership.edge_data.as_ptr())?;
    Out::set_if_wanted(tip_count, membership.tips.len())
}

pub fn update_tips(stream: Stream, nodes: Array<Handle>, count: usize, flags: u32) -> Result {
    require(flags <= stream_flag::SET_CAPTURE_DEPENDENCIES)?;
    // The caller may pass back the list that it was lent.
    let nodes = nodes.slice(count)?.to_vec();
    let mut membership = stream.queue.capture.lock();
    let membership = membership.as_mut().ok_or(Code::ILLEGAL_STATE)?;
    membership.capture.graph.check_members(&nodes)?;
    if flags == stream_flag::SET_CAPTURE_DEPENDENCIES {
        membership.tips.clear();
    }
    membership.extend(&nodes);
    Ok(())
}

/// Edge data can only weaken an edge, so a full one is always right.
pub fn update_tips_with_edges(
    stream: Stream,
    nodes: Array<Handle>,
    _: Array<EdgeData>,
    count: usize,
    flags: u32,
) -> Result {
    update_tips(stream, nodes, count, flags)
}

/// The modes guard against calls that would spoil a capture, and here none would.
pub fn exchange_thread_mode(mode: Out<u32>) -> Result {
    thread_local!(static MODE: Cell<u32> = const { Cell::new(capture_mode::GLOBAL) });
    require(mode.get() <= capture_mode::RELAXED)?;
    mode.set(MODE.replace(mode.get()))
}
