//! The code that other lanes of a warp may run while one lane is held up.
//!
//! It reaches from the last points where the whole warp was reconverged to the next such points.

use rustc_hash::FxHashSet;

use super::reconverges;
use crate::ir::intrinsic::{BLOCK_X, BLOCK_Y, BLOCK_Z, HIDDEN_ARGUMENTS};
use crate::ir::*;

pub struct Region {
    /// The blocks whose start a lane can reach meanwhile.
    pub blocks: FxHashSet<Block>,
}

fn has_reconvergence(function: &Function, block: Block) -> bool {
    function.blocks[block].nodes.iter().any(|&value| reconverges(function, value))
}

/// The blocks that follow the ends of `sources`, up to and with those that have a reconvergence.
pub fn following(function: &Function, sources: impl Iterator<Item = Block>) -> FxHashSet<Block> {
    walk(function, sources.collect(), |block| !has_reconvergence(function, block))
}

/// All blocks that follow the ends of `sources`.
pub fn reachable(function: &Function, sources: &[Block]) -> FxHashSet<Block> {
    walk(function, sources.to_vec(), |_| true)
}

/// The blocks that follow the ends of `work`, through those that `passes`.
pub fn walk(function: &Function, mut work: Vec<Block>, passes: impl Fn(Block) -> bool) -> FxHashSet<Block> {
    let mut reached = FxHashSet::default();
    while let Some(block) = work.pop() {
        work.extend(
            function.blocks[block].terminator.successors().filter(|&next| reached.insert(next) && passes(next)),
        );
    }
    reached
}

/// A block's nodes up to and with its first reconvergence.
pub fn leading_nodes(function: &Function, block: Block) -> &[Value] {
    let nodes = &function.blocks[block].nodes;
    &nodes[..nodes.iter().position(|&value| reconverges(function, value)).map_or(nodes.len(), |first| first + 1)]
}

/// Whether all lanes that compute a value together get the same, in a block of any shape.
fn is_surely_uniform(function: &Function, value: Value, depth: u32) -> bool {
    let Node { op, ref operands, .. } = function.nodes[value];
    let operands_are = || depth > 0 && operands.iter().all(|&operand| is_surely_uniform(function, operand, depth - 1));
    match op {
        Op::Constant(_) | Op::Arguments | Op::Collective(Collective::BarrierCount) => true,
        Op::Intrinsic(intrinsic) => [BLOCK_X, BLOCK_Y, BLOCK_Z, HIDDEN_ARGUMENTS].contains(&intrinsic),
        Op::Load(_) => function.nodes[operands[0]].ty.space() == Some(Space::Constant) && operands_are(),
        Op::Binary(_) | Op::Compare(_) | Op::Cast(_) | Op::Select | Op::Offset => operands_are(),
        _ => false,
    }
}

impl Region {
    /// For lanes that are held up at the ends of `latches`, or in the arms of `branches`.
    pub fn around(function: &Function, cfg: &Cfg, latches: impl Iterator<Item = Block>, branches: &[Block]) -> Self {
        // The blocks from which a lane can come to those places without a reconvergence.
        let places: Vec<Block> = latches.chain(branches.iter().copied()).collect();
        let mut before: FxHashSet<Block> = places.iter().copied().collect();
        let mut work: Vec<Block> = before.iter().copied().collect();
        while let Some(block) = work.pop() {
            if !has_reconvergence(function, block) {
                work.extend(cfg.predecessors[block].iter().filter(|&&previous| before.insert(previous)));
            }
        }
        // Other lanes can be elsewhere only from a branch that they may take differently.
        let may_split = |&block: &Block| {
            function.blocks[block].terminator.operand.is_some_and(|test| !is_surely_uniform(function, test, 6))
        };
        Self { blocks: following(function, before.into_iter().filter(may_split).chain(places)) }
    }

    pub fn nodes(&self, function: &Function) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|&block| leading_nodes(function, block)).copied()
    }
}
