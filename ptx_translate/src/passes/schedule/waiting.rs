//! Finds the loops in which a lane may wait for another lane of its own warp.

use rustc_hash::FxHashSet;

use super::reconverges;
use super::region::{Region, following, leading_nodes};
use crate::analysis::{Dominators, Loop};
use crate::ir::*;

/// Whether an operation can see what another thread writes meanwhile.
pub fn polls(op: Op) -> bool {
    match op {
        Op::Load(access) => access.kind.is_coherent(),
        _ => matches!(op, Op::Atomic(..) | Op::CompareExchange(..)),
    }
}

/// Their back edges, as latch and header.
pub fn find(
    function: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    communicating: &Arena<FunctionId, bool>,
) -> Vec<(Block, Block)> {
    let may_poll = |op| polls(op) || matches!(op, Op::Call(callee) if communicating[callee]);
    if !function.contains(may_poll) {
        return Vec::new();
    }
    let search = Search { function, users: function.users(), incoming: function.incoming(), homes: function.homes() };
    let mut found = Vec::new();
    for Loop { header, latches, body } in cfg.loops() {
        if latches.iter().all(|&latch| search.is_retry_edge(cfg, latch, header)) {
            continue;
        }
        let nodes = || body.iter().flat_map(|&block| &function.blocks[block].nodes).copied();
        // If the whole warp meets in every round, no lane is left outside.
        let is_in_every_round = |value| {
            search.homes[value].is_some_and(|home| latches.iter().all(|&latch| dominators.dominates(home, latch)))
        };
        if !nodes().any(|value| reconverges(function, value) && is_in_every_round(value))
            && search.steers(&body, nodes().filter(|&value| may_poll(function.nodes[value].op)).collect())
            && others_may_write(function, cfg, &latches, |block| dominators.dominates(block, header))
        {
            found.extend(latches.into_iter().map(|latch| (latch, header)));
        }
    }
    found
}

/// Whether a lane that is not in the loop could write something before the warp is next reconverged.
/// What `precedes` the loop on every path has been written when it starts. LLVM may move any other arm behind it.
fn others_may_write(function: &Function, cfg: &Cfg, latches: &[Block], precedes: impl Fn(Block) -> bool) -> bool {
    let writes = |&value: &Value| match &function.nodes[value] {
        Node { op: Op::Store(_), operands, .. } => function.nodes[operands[0]].ty.space() != Some(Space::Local),
        node => matches!(node.op, Op::Atomic(..) | Op::CompareExchange(..) | Op::Call(_)),
    };
    let has_write = |&block: &Block| leading_nodes(function, block).iter().any(writes);
    following(function, latches.iter().copied()).iter().any(has_write) || {
        let region = Region::around(function, cfg, latches.iter().copied(), &[]);
        region.blocks.iter().filter(|&&block| !precedes(block)).any(has_write)
    }
}

struct Search<'f> {
    function: &'f Function,
    users: Arena<Value, Vec<Value>>,
    incoming: Arena<Value, Vec<Value>>,
    homes: Arena<Value, Option<Block>>,
}

impl Search<'_> {
    /// Whether a branch in `body` depends on what `polls` read.
    fn steers(&self, body: &FxHashSet<Block>, mut polls: Vec<Value>) -> bool {
        let function = self.function;
        let may_be_local =
            |node: &Node| matches!(function.nodes[node.operands[0]].ty.space(), Some(Space::Local | Space::Generic));
        let mut dependent = FxHashSet::default();
        let mut is_in_memory = false;
        while let Some(value) = polls.pop() {
            let is_inside = self.homes[value].is_some_and(|home| body.contains(&home));
            if !is_inside || reconverges(function, value) || self.is_retry_test(value) || !dependent.insert(value) {
                continue;
            }
            polls.extend(&self.users[value]);
            // Unoptimised code keeps its variables in the frame.
            let node = &function.nodes[value];
            let is_stored = matches!(node.op, Op::Call(_)) || matches!(node.op, Op::Store(_)) && may_be_local(node);
            if is_stored && !std::mem::replace(&mut is_in_memory, true) {
                let nodes = body.iter().flat_map(|&block| &function.blocks[block].nodes);
                polls.extend(nodes.filter(|&&load| {
                    matches!(function.nodes[load].op, Op::Load(_)) && may_be_local(&function.nodes[load])
                }));
            }
        }
        body.iter()
            .filter_map(|&block| function.blocks[block].terminator.operand)
            .any(|condition| dependent.contains(&condition))
    }

    /// Whether this back edge is taken only when a retry test has failed. Whatever else steers a loop that has
    /// only such edges can only end it sooner, as when an atomic minimum finds nothing to change.
    fn is_retry_edge(&self, cfg: &Cfg, latch: Block, header: Block) -> bool {
        let Function { blocks, nodes, .. } = self.function;
        let (mut from, mut to) = (latch, header);
        while let (TerminatorKind::Jump, &[earlier]) = (&blocks[from].terminator.kind, &cfg.predecessors[from][..]) {
            (from, to) = (earlier, from);
        }
        let Terminator { kind: TerminatorKind::Branch, operand: Some(test), edges } = &blocks[from].terminator else {
            return false;
        };
        let on_success = match nodes[*test].op {
            Op::Compare(Comparison::Signed(Relation::Eq) | Comparison::Unsigned(Relation::Eq)) => &edges[0],
            Op::Compare(Comparison::Signed(Relation::Ne) | Comparison::Unsigned(Relation::Ne)) => &edges[1],
            _ => return false,
        };
        let expects_parameter = nodes[*test].operands.iter().any(|value| blocks[header].parameters.contains(value));
        on_success.target != to && expects_parameter && self.is_retry_test(*test)
    }

    /// Whether this compares what a compare-and-swap found with what it expected, and the next try expects what was
    /// found. Such a loop repeats only because another thread has succeeded.
    fn is_retry_test(&self, value: Value) -> bool {
        let nodes = &self.function.nodes;
        let bare =
            |value: Value| if nodes[value].op == Op::Cast(Cast::Bits) { nodes[value].operands[0] } else { value };
        let retries = |swap: Value, expected: Value| {
            matches!(nodes[swap].op, Op::CompareExchange(..))
                && bare(nodes[swap].operands[1]) == expected
                && self.incoming[expected].iter().any(|&next| bare(next) == swap)
        };
        match (nodes[value].op, &nodes[value].operands[..]) {
            (Op::Compare(_), &[a, b]) => retries(bare(a), bare(b)) || retries(bare(b), bare(a)),
            _ => false,
        }
    }
}
