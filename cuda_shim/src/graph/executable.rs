//! A graph's snapshot, ready to be launched.

use std::sync::Arc;

use hip_backend::hip;
use parking_lot::Mutex;

use super::parameters::{Parameters, Word, kind_of, replacement};
use super::user_objects::{Reference, hold_for_work};
use super::{Graph, Node, new_id, running_order};
use crate::abi::constants::{instantiate, update};
use crate::abi::{Code, In, InstantiateParameters, Out, OutArray, UpdateResult};
use crate::error::{Result, require, unsupported};
use crate::handles::{Handle, handle_table, new_handle};
use crate::stream::{Operation, Stream};

handle_table!(EXECUTABLES: Arc<Executable>, INVALID_VALUE);

pub struct Executable {
    id: u32,
    flags: u64,
    order: Vec<usize>,
    dependencies: Vec<Vec<usize>>,
    state: Mutex<State>,
}

struct State {
    /// In the order of the nodes' creation.
    steps: Vec<Step>,
    user_objects: Vec<Arc<Reference>>,
    /// The queue and the end of the last launch, which the next one follows.
    last_launch: Option<(u64, hip::Event)>,
}

struct Step {
    node: Handle,
    operation: Arc<Operation>,
    is_enabled: bool,
}

impl State {
    fn step(&mut self, node: &Node) -> Result<&mut Step> {
        let position =
            self.steps.binary_search_by_key(&node.handle, |step| step.node).map_err(|_| Code::INVALID_VALUE)?;
        Ok(&mut self.steps[position])
    }
}

pub fn instantiate(handle: Out<Handle>, graph: Arc<Graph>, flags: u64) -> Result {
    use instantiate::*;
    if flags & u64::from(FLAG_DEVICE_LAUNCH) != 0 {
        return Err(unsupported("launching a graph from a kernel"));
    }
    require(flags & !u64::from(FLAG_AUTO_FREE_ON_LAUNCH | FLAG_UPLOAD | FLAG_USE_NODE_PRIORITY) == 0)?;
    let content = graph.content.lock();
    let dependencies = content.dependencies();
    let steps =
        content.nodes.values().map(|node| Step { node: node.handle, operation: node.snapshot(), is_enabled: true });
    let state = State { steps: steps.collect(), user_objects: content.user_objects.clone(), last_launch: None };
    let executable =
        Executable { id: new_id(), flags, order: running_order(&dependencies)?, dependencies, state: state.into() };
    handle.set(EXECUTABLES.insert(new_handle(), Arc::new(executable)))
}

pub fn instantiate_with_log(
    handle: Out<Handle>,
    graph: Arc<Graph>,
    error_node: Option<Out<Handle>>,
    log: OutArray<u8>,
    capacity: usize,
) -> Result {
    Out::set_if_wanted(error_node, 0)?;
    if !log.is_null() && capacity > 0 {
        log.set_text(capacity, "")?;
    }
    instantiate(handle, graph, 0)
}

pub fn instantiate_with_parameters(
    handle: Out<Handle>,
    graph: Arc<Graph>,
    parameters: Out<InstantiateParameters>,
) -> Result {
    let outcome = instantiate(handle, graph, parameters.get().flags);
    let result = if outcome.is_ok() { instantiate::SUCCESS } else { instantiate::ERROR };
    parameters.set(InstantiateParameters { error_node: 0, result, ..parameters.get() }).and(outcome)
}

pub fn destroy(handle: Handle) -> Result {
    EXECUTABLES.remove(handle).map(drop)
}

pub fn get_flags(executable: Arc<Executable>, flags: Out<u64>) -> Result {
    flags.set(executable.flags & !u64::from(instantiate::FLAG_UPLOAD))
}

pub fn get_id(executable: Arc<Executable>, id: Out<u32>) -> Result {
    id.set(executable.id)
}

/// Its kernels were loaded when their nodes were made.
pub fn upload(_executable: Arc<Executable>, _stream: Stream) -> Result {
    Ok(())
}

pub fn launch(executable: Arc<Executable>, stream: Stream) -> Result {
    stream.forbid_capture()?;
    let state = &mut *executable.state.lock();
    if let Some((_, end)) = state.last_launch.as_ref().filter(|(queue, _)| *queue != stream.queue.id) {
        stream.queue.hip.wait_for(end)?;
    }
    let mut steps = executable.order.iter().map(|&position| &state.steps[position]).filter(|step| step.is_enabled);
    for step in steps.clone() {
        if let Operation::Allocate(memory) = &*step.operation {
            require(
                !memory.is_allocated() || executable.flags & u64::from(instantiate::FLAG_AUTO_FREE_ON_LAUNCH) != 0,
            )?;
        }
    }
    steps.try_for_each(|step| step.operation.run(&stream))?;
    hold_for_work(state.user_objects.clone(), &stream)?;
    state.last_launch = Some((stream.queue.id, stream.queue.hip.mark(false)?));
    Ok(())
}

pub fn set<P: Parameters>(executable: Arc<Executable>, node: Arc<Node>, In(parameters): In<P>) -> Result {
    let mut state = executable.state.lock();
    let step = state.step(&node)?;
    replacement(&step.operation, parameters).map(|operation| step.operation = operation)
}

pub fn set_in_context<P: Parameters>(
    executable: Arc<Executable>,
    node: Arc<Node>,
    parameters: In<P>,
    _context: Handle,
) -> Result {
    set(executable, node, parameters)
}

pub fn set_by_word<const KIND: u32>(executable: Arc<Executable>, node: Arc<Node>, word: usize) -> Result {
    set(executable, node, In(Word::<KIND>(word)))
}

fn switchable<'a>(state: &'a mut State, node: &Node) -> Result<&'a mut bool> {
    let step = state.step(node)?;
    require(matches!(*step.operation, Operation::Kernel(_) | Operation::Copy(_) | Operation::Fill(_)))?;
    Ok(&mut step.is_enabled)
}

pub fn set_enabled(executable: Arc<Executable>, node: Arc<Node>, is_enabled: u32) -> Result {
    switchable(&mut executable.state.lock(), &node).map(|switch| *switch = is_enabled != 0)
}

pub fn get_enabled(executable: Arc<Executable>, node: Arc<Node>, is_enabled: Out<u32>) -> Result {
    is_enabled.set((*switchable(&mut executable.state.lock(), &node)?).into())
}

/// Nodes are paired in the order of their creation.
fn try_update(executable: &Executable, graph: &Graph) -> (u32, Handle) {
    let (content, state) = (graph.content.lock(), &mut *executable.state.lock());
    if content.nodes.len() != state.steps.len() {
        return (update::ERROR_TOPOLOGY_CHANGED, 0);
    }
    for (position, (node, dependencies)) in content.nodes.values().zip(content.dependencies()).enumerate() {
        if dependencies != executable.dependencies[position] {
            return (update::ERROR_TOPOLOGY_CHANGED, node.handle);
        }
        if kind_of(&node.operation()) != kind_of(&state.steps[position].operation) {
            return (update::ERROR_NODE_TYPE_CHANGED, node.handle);
        }
    }
    state.steps.iter_mut().zip(content.nodes.values()).for_each(|(step, node)| step.operation = node.snapshot());
    state.user_objects = content.user_objects.clone();
    (update::SUCCESS, 0)
}

pub fn update(executable: Arc<Executable>, graph: Arc<Graph>, report: Out<UpdateResult>) -> Result {
    let (result, error_node) = try_update(&executable, &graph);
    report.set(UpdateResult { result, error_node, error_from_node: 0 })?;
    Code::GRAPH_EXEC_UPDATE_FAILURE.unless(result == update::SUCCESS)
}

pub fn update_v1(
    executable: Arc<Executable>,
    graph: Arc<Graph>,
    error_node: Option<Out<Handle>>,
    report: Option<Out<u32>>,
) -> Result {
    let (result, node) = try_update(&executable, &graph);
    Out::set_if_wanted(error_node, node)?;
    Out::set_if_wanted(report, result)?;
    Code::GRAPH_EXEC_UPDATE_FAILURE.unless(result == update::SUCCESS)
}
