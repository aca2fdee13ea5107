//! Graphs. They hold the same [`Operation`]s as streams run, and a launch runs them in an order that keeps every edge.

pub mod build;
pub mod executable;
pub mod memory;
mod parameters;
pub mod query;
pub mod user_objects;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::{Argument, AttributeValue, Code};
use crate::error::{Result, require};
use crate::handles::{Handle, Table, handle_table, new_handle};
use crate::stream::{Operation, Stream};

/// `CUgraphEdgeData`. It can only weaken an edge, so it is kept for queries and every edge is run as a full one.
pub type EdgeData = u64;

/// Every graph that exists, a node's child and one that is being captured included.
static GRAPHS: Table<Weak<Graph>> = Table::new(Code::INVALID_VALUE);
/// Those that the caller must destroy.
static CALLERS_GRAPHS: Table<Arc<Graph>> = Table::new(Code::INVALID_VALUE);
handle_table!(NODES: Arc<Node>, INVALID_VALUE);

pub struct Graph {
    pub handle: Handle,
    id: u32,
    content: Mutex<Content>,
}

#[derive(Default)]
struct Content {
    /// Handles grow, so this is the order of creation.
    nodes: BTreeMap<Handle, Arc<Node>>,
    edges: Vec<Edge>,
    user_objects: Vec<Arc<user_objects::Reference>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Edge {
    from: Handle,
    to: Handle,
    data: EdgeData,
}

pub struct Node {
    handle: Handle,
    graph: Weak<Graph>,
    /// The node that this one is a clone of, or 0.
    original: Handle,
    operation: Mutex<Arc<Operation>>,
    /// Launch attributes that are only hints.
    attributes: Mutex<BTreeMap<u32, AttributeValue>>,
    /// The addresses of a kernel's parameters, lent by a query.
    lent_pointers: Mutex<Vec<usize>>,
}

fn new_id() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Node {
    fn graph(&self) -> Result<Arc<Graph>> {
        self.graph.upgrade().ok_or_else(|| Code::INVALID_VALUE.into())
    }

    fn operation(&self) -> Arc<Operation> {
        self.operation.lock().clone()
    }

    /// The operation, made independent of later changes to this node.
    fn snapshot(&self) -> Arc<Operation> {
        let operation = self.operation();
        match &*operation {
            Operation::Child(child) => Arc::new(Operation::Child(child.duplicate())),
            _ => operation,
        }
    }
}

impl Graph {
    pub fn new() -> Arc<Self> {
        let graph = Arc::new(Self { handle: new_handle(), id: new_id(), content: Mutex::default() });
        GRAPHS.insert(graph.handle, Arc::downgrade(&graph));
        graph
    }

    pub fn give_to_caller(self: &Arc<Self>) -> Handle {
        CALLERS_GRAPHS.insert(self.handle, self.clone())
    }

    pub fn check_members(&self, nodes: &[Handle]) -> Result {
        let content = self.content.lock();
        require(nodes.iter().all(|node| content.nodes.contains_key(node)))
    }

    /// `edge_data` is empty, or has one item for each dependency.
    pub fn add(
        self: &Arc<Self>,
        operation: Operation,
        dependencies: &[Handle],
        edge_data: &[EdgeData],
    ) -> Result<Handle> {
        self.check_members(dependencies)?;
        require(dependencies.iter().collect::<BTreeSet<_>>().len() == dependencies.len())?;
        let to = self.add_node(Arc::new(operation), 0);
        let data = edge_data.iter().copied().chain(std::iter::repeat(0));
        self.content.lock().edges.extend(dependencies.iter().zip(data).map(|(&from, data)| Edge { from, to, data }));
        Ok(to)
    }

    fn add_node(self: &Arc<Self>, operation: Arc<Operation>, original: Handle) -> Handle {
        let (handle, (attributes, lent_pointers)) = (new_handle(), Default::default());
        let node = Arc::new(Node {
            handle,
            graph: Arc::downgrade(self),
            original,
            operation: operation.into(),
            attributes,
            lent_pointers,
        });
        self.content.lock().nodes.insert(handle, node.clone());
        NODES.insert(handle, node)
    }

    fn duplicate(&self) -> Arc<Self> {
        let (clone, content) = (Self::new(), self.content.lock());
        let counterparts: FxHashMap<_, _> =
            content.nodes.iter().map(|(&handle, node)| (handle, clone.add_node(node.snapshot(), handle))).collect();
        let edges = content.edges.iter().map(|edge| Edge {
            from: counterparts[&edge.from],
            to: counterparts[&edge.to],
            ..*edge
        });
        let mut cloned = clone.content.lock();
        (cloned.edges, cloned.user_objects) = (edges.collect(), content.user_objects.clone());
        drop(cloned);
        clone
    }

    pub fn with_ancestors(&self, nodes: &[Handle]) -> BTreeSet<Handle> {
        let mut parents: FxHashMap<Handle, Vec<Handle>> = FxHashMap::default();
        self.content.lock().edges.iter().for_each(|edge| parents.entry(edge.to).or_default().push(edge.from));
        let (mut reached, mut pending) = (BTreeSet::new(), nodes.to_vec());
        while let Some(node) = pending.pop() {
            reached.insert(node);
            pending.extend(parents.remove(&node).unwrap_or_default());
        }
        reached
    }

    pub fn run(&self, stream: &Stream) -> Result {
        let (nodes, order, user_objects) = {
            let content = self.content.lock();
            (
                content.nodes.values().cloned().collect::<Vec<_>>(),
                running_order(&content.dependencies())?,
                content.user_objects.clone(),
            )
        };
        order.into_iter().try_for_each(|position| nodes[position].operation().run(stream))?;
        user_objects::hold_for_work(user_objects, stream)
    }
}

impl Content {
    /// For each node, the positions of those that it depends on.
    fn dependencies(&self) -> Vec<Vec<usize>> {
        let positions: FxHashMap<_, _> = self.nodes.keys().zip(0..).collect();
        let mut dependencies = vec![Vec::new(); self.nodes.len()];
        self.edges.iter().for_each(|edge| dependencies[positions[&edge.to]].push(positions[&edge.from]));
        dependencies
    }
}

/// As near to the order of creation as the edges allow. A cycle is an error.
fn running_order(dependencies: &[Vec<usize>]) -> Result<Vec<usize>> {
    let mut dependents = vec![Vec::new(); dependencies.len()];
    for (node, parents) in dependencies.iter().enumerate() {
        parents.iter().for_each(|&parent| dependents[parent].push(node));
    }
    let mut unmet: Vec<_> = dependencies.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = (0..unmet.len()).filter(|&node| unmet[node] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &dependent in &dependents[node] {
            unmet[dependent] -= 1;
            ready.extend((unmet[dependent] == 0).then_some(Reverse(dependent)));
        }
    }
    require(order.len() == dependencies.len()).map(|()| order)
}

impl Drop for Graph {
    fn drop(&mut self) {
        GRAPHS.remove(self.handle).ok();
        self.content.get_mut().nodes.keys().for_each(|&node| drop(NODES.remove(node)));
    }
}

impl Argument for Arc<Graph> {
    unsafe fn from_word(handle: usize) -> Result<Self> {
        graph_from_handle(handle)
    }
}

fn graph_from_handle(handle: Handle) -> Result<Arc<Graph>> {
    GRAPHS.get(handle)?.upgrade().ok_or_else(|| Code::INVALID_VALUE.into())
}
