//! The calls that make and change a graph.

use std::sync::Arc;

use super::parameters::{Parameters, Word, replacement};
use super::{CALLERS_GRAPHS, Edge, EdgeData, Graph, NODES, Node};
use crate::abi::constants::{launch_attribute, node_type};
use crate::abi::{AllocationNode, AnyNode, Array, AttributeValue, Code, In, LaunchAttribute, Out};
use crate::error::{Result, require};
use crate::handles::Handle;
use crate::launch::api::apply_attribute;
use crate::stream::Operation;

pub fn create(handle: Out<Handle>, flags: u32) -> Result {
    require(flags == 0)?;
    handle.set(Graph::new().give_to_caller())
}

pub fn clone(handle: Out<Handle>, original: Arc<Graph>) -> Result {
    handle.set(original.duplicate().give_to_caller())
}

pub fn destroy(handle: Handle) -> Result {
    CALLERS_GRAPHS.remove(handle).map(drop)
}

pub fn add<P: Parameters>(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    count: usize,
    In(mut parameters): In<P>,
) -> Result {
    node.set(graph.add(parameters.to_operation()?, after.slice(count)?, &[])?)
}

/// The context only says where a copy or a fill should run.
pub fn add_in_context<P: Parameters>(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    count: usize,
    parameters: In<P>,
    _context: Handle,
) -> Result {
    add(node, graph, after, count, parameters)
}

pub fn add_by_word<const KIND: u32>(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    count: usize,
    word: usize,
) -> Result {
    add(node, graph, after, count, In(Word::<KIND>(word)))
}

pub fn add_empty(node: Out<Handle>, graph: Arc<Graph>, after: Array<Handle>, count: usize) -> Result {
    add_by_word::<{ node_type::EMPTY }>(node, graph, after, count, 0)
}

pub fn add_allocation(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    count: usize,
    parameters: Out<AllocationNode>,
) -> Result {
    let mut filled = parameters.get();
    node.set(graph.add(filled.to_operation()?, after.slice(count)?, &[])?)?;
    parameters.set(filled)
}

pub fn add_any(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    count: usize,
    parameters: Out<AnyNode>,
) -> Result {
    add_any_with_edges(node, graph, after, Array::NULL, count, parameters)
}

pub fn add_any_with_edges(
    node: Out<Handle>,
    graph: Arc<Graph>,
    after: Array<Handle>,
    edge_data: Array<EdgeData>,
    count: usize,
    parameters: Out<AnyNode>,
) -> Result {
    let mut filled = parameters.get();
    node.set(graph.add(filled.to_operation()?, after.slice(count)?, optional_data(&edge_data, count)?)?)?;
    if filled.kind == node_type::MEM_ALLOC { parameters.set(filled) } else { Ok(()) }
}

fn optional_data(edge_data: &Array<EdgeData>, count: usize) -> Result<&[EdgeData]> {
    edge_data.slice(if edge_data.is_null() { 0 } else { count })
}

pub fn set<P: Parameters>(node: Arc<Node>, In(parameters): In<P>) -> Result {
    let new = replacement(&node.operation(), parameters)?;
    let _old = std::mem::replace(&mut *node.operation.lock(), new);
    Ok(())
}

pub fn set_by_word<const KIND: u32>(node: Arc<Node>, word: usize) -> Result {
    set(node, In(Word::<KIND>(word)))
}

pub fn set_attribute(node: Arc<Node>, id: u32, In(value): In<AttributeValue>) -> Result {
    let Operation::Kernel(launch) = &*node.operation() else { return Err(Code::INVALID_VALUE.into()) };
    let mut launch = launch.clone();
    apply_attribute(&mut launch.geometry, &LaunchAttribute { id, padding: 0, value })?;
    if id == launch_attribute::COOPERATIVE {
        *node.operation.lock() = Arc::new(Operation::Kernel(launch.completed()?));
    } else {
        node.attributes.lock().insert(id, value);
    }
    Ok(())
}

pub fn copy_attributes(to: Arc<Node>, from: Arc<Node>) -> Result {
    set_attribute(
        to.clone(),
        launch_attribute::COOPERATIVE,
        In(super::query::attribute(&from, launch_attribute::COOPERATIVE)?),
    )?;
    let attributes = from.attributes.lock().clone();
    *to.attributes.lock() = attributes;
    Ok(())
}

pub fn destroy_node(node: Arc<Node>) -> Result {
    let graph = node.graph()?;
    let mut content = graph.content.lock();
    content.nodes.remove(&node.handle);
    content.edges.retain(|edge| edge.from != node.handle && edge.to != node.handle);
    NODES.remove(node.handle).map(drop)
}

fn edges(
    graph: &Graph,
    from: Array<Handle>,
    to: Array<Handle>,
    data: Array<EdgeData>,
    count: usize,
) -> Result<Vec<Edge>> {
    let (from, to) = (from.slice(count)?, to.slice(count)?);
    graph.check_members(from)?;
    graph.check_members(to)?;
    let data = optional_data(&data, count)?.iter().copied().chain(std::iter::repeat(0));
    Ok(from.iter().zip(to).zip(data).map(|((&from, &to), data)| Edge { from, to, data }).collect())
}

pub fn add_edges(graph: Arc<Graph>, from: Array<Handle>, to: Array<Handle>, count: usize) -> Result {
    add_edges_with_data(graph, from, to, Array::NULL, count)
}

pub fn add_edges_with_data(
    graph: Arc<Graph>,
    from: Array<Handle>,
    to: Array<Handle>,
    data: Array<EdgeData>,
    count: usize,
) -> Result {
    let new = edges(&graph, from, to, data, count)?;
    let mut content = graph.content.lock();
    let is_new = |(index, edge): (usize, &Edge)| {
        edge.from != edge.to && !content.edges.contains(edge) && !new[..index].contains(edge)
    };
    require(new.iter().enumerate().all(is_new))?;
    content.edges.extend(new);
    Ok(())
}

pub fn remove_edges(graph: Arc<Graph>, from: Array<Handle>, to: Array<Handle>, count: usize) -> Result {
    remove_edges_with_data(graph, from, to, Array::NULL, count)
}

pub fn remove_edges_with_data(
    graph: Arc<Graph>,
    from: Array<Handle>,
    to: Array<Handle>,
    data: Array<EdgeData>,
    count: usize,
) -> Result {
    let old = edges(&graph, from, to, data, count)?;
    let mut content = graph.content.lock();
    require(old.iter().all(|edge| content.edges.contains(edge)))?;
    content.edges.retain(|edge| !old.contains(edge));
    Ok(())
}
