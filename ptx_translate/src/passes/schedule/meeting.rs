//! Finds the branches that may split a warp, and whose arms have collectives that could wait for each other.

use rustc_hash::FxHashMap;

use crate::ir::intrinsic::{Lanes, THREAD_X};
use crate::ir::*;

/// A collective and its mask, if that is constant.
type Kind = (Collective, Option<u64>);

pub fn find(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Vec<Block> {
    // For each kind, the preorder numbers of its blocks in the dominator tree.
    let mut places: FxHashMap<Kind, Vec<u32>> = FxHashMap::default();
    for &block in &cfg.order {
        for node in function.blocks[block].nodes.iter().map(|&value| &function.nodes[value]) {
            let Op::Collective(collective) = node.op else { continue };
            // A mask of the lanes that are running, or an empty one, waits for nobody.
            let mask = &function.nodes[node.operands[0]];
            let is_running_lanes =
                mask.op == Op::Intrinsic(intrinsic::BALLOT) && function.constant(mask.operands[0]) == Some(1);
            if mask.op != Op::Constant(0) && !is_running_lanes {
                places
                    .entry((collective, function.constant(node.operands[0])))
                    .or_default()
                    .push(dominators.subtree[block].start);
            }
        }
    }
    places.values_mut().for_each(|numbers| numbers.sort_unstable());

    let kinds_under = |arm: Block| {
        let range = dominators.subtree[arm].clone();
        let has_one = move |numbers: &Vec<u32>| {
            numbers.get(numbers.partition_point(|&n| n < range.start)).is_some_and(|n| range.contains(n))
        };
        places.iter().filter(move |(_, numbers)| has_one(numbers)).map(|(&kind, _)| kind)
    };
    let could_meet = |a: &Kind, b: &Kind| a.0 == b.0 && a.1.zip(b.1).is_none_or(|(a, b)| a == b);
    let has_rival_arms = |&block: &Block| {
        // An arm is a block that this branch decides on, and that the other arms do not flow into.
        let is_arm = |&&arm: &&Block| {
            cfg.predecessors[arm].iter().all(|&from| from == block || dominators.dominates(arm, from))
                || leads_apart(function, cfg, block, arm)
        };
        let mut seen: Vec<Kind> = Vec::new();
        dominators.children[block].iter().filter(is_arm).any(|&arm| {
            let kinds: Vec<Kind> = kinds_under(arm).collect();
            let meets = kinds.iter().any(|kind| seen.iter().any(|other| could_meet(kind, other)));
            seen.extend(kinds);
            meets
        })
    };
    let mut branches: Vec<Block> = cfg
        .order
        .iter()
        .copied()
        .filter(|&block| function.blocks[block].terminator.edges.len() > 1)
        .filter(has_rival_arms)
        .collect();
    if !branches.is_empty() {
        let spread = spread(function, cfg, dominators);
        let may_split = |block: Block| {
            function.blocks[block].terminator.operand.is_some_and(|test| spread[test] != Spread::Uniform)
        };
        branches.retain(|&block| may_split(block) || function.blocks[block].terminator.successors().any(may_split));
    }
    branches
}

/// Whether `arm` is entered only by conditional branches, as the second arm of `if (a && b)` is.
/// A block where arms join is entered by a jump from the end of one.
fn leads_apart(function: &Function, cfg: &Cfg, branch: Block, arm: Block) -> bool {
    let decides = |mut from: Block| {
        let is_empty_jump = |block: Block| {
            function.blocks[block].nodes.is_empty() && function.blocks[block].terminator.edges.len() == 1
        };
        while from != branch && is_empty_jump(from) && cfg.predecessors[from].len() == 1 {
            from = cfg.predecessors[from][0];
        }
        let has_collective =
            || function.blocks[from].nodes.iter().any(|&value| matches!(function.nodes[value].op, Op::Collective(_)));
        from == branch || function.blocks[from].terminator.edges.len() > 1 && !has_collective()
    };
    cfg.predecessors[arm].iter().all(|&from| decides(from))
}

/// How a value differs between the lanes of a warp.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    Uniform,
    /// `%tid.x` and an offset, so that its quotient by 32 is the warp's number in any usual launch.
    ThreadIndex,
    Varying,
}

fn spread(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Arena<Value, Spread> {
    // A block's parameters also depend on the branches that choose the edge to it.
    let mut inputs = function.incoming();
    for &block in cfg.order.iter().filter(|&&block| !function.blocks[block].parameters.is_empty()) {
        let mut tests = Vec::new();
        for mut from in cfg.predecessors[block].iter().copied() {
            tests.extend(function.blocks[from].terminator.operand);
            while from != dominators.parent[block] {
                from = dominators.parent[from];
                tests.extend(function.blocks[from].terminator.operand);
            }
        }
        function.blocks[block].parameters.iter().for_each(|&parameter| inputs[parameter].extend(&tests));
    }
    let mut users = function.users();
    inputs.iter().for_each(|(parameter, inputs)| inputs.iter().for_each(|&input| users[input].push(parameter)));

    let mut spread = function.nodes.table(Spread::Uniform);
    let mut work: Vec<Value> = function.nodes.handles().rev().collect();
    while let Some(value) = work.pop() {
        let is_varying = inputs[value].iter().any(|&input| spread[input] != Spread::Uniform);
        let found = if is_varying { Spread::Varying } else { derive(function, &spread, &function.nodes[value]) };
        if found > spread[value] {
            spread[value] = found;
            work.extend(&users[value]);
        }
    }
    spread
}

fn derive(function: &Function, spread: &Arena<Value, Spread>, node: &Node) -> Spread {
    use Spread::*;
    let of = |index: usize| spread[node.operands[index]];
    let constant = || function.constant(node.operands[1]);
    let warp = u64::from(WARP_SIZE);
    let like_operands = if node.operands.iter().all(|&operand| spread[operand] == Uniform) { Uniform } else { Varying };
    match node.op {
        Op::Intrinsic(intrinsic) if intrinsic == THREAD_X => ThreadIndex,
        Op::Intrinsic(intrinsic) if intrinsic.lanes == Lanes::Varying => Varying,
        Op::Intrinsic(intrinsic) if intrinsic.lanes == Lanes::Uniform => Uniform,
        Op::Input(_) | Op::Slot(_) | Op::ThreadState | Op::Call(_) | Op::Atomic(..) | Op::CompareExchange(..) => {
            Varying
        }
        Op::Collective(Collective::Ballot | Collective::Reduce(_) | Collective::BarrierCount) if of(0) == Uniform => {
            Uniform
        }
        Op::Collective(Collective::Shuffle) if of(2) == Uniform => Uniform,
        Op::Cast(Cast::ZeroExtend | Cast::SignExtend) => of(0),
        Op::Binary(Binary::Add) if of(0).min(of(1)) == Uniform && constant().is_none_or(|by| by % warp == 0) => {
            of(0).max(of(1))
        }
        Op::Binary(Binary::LShr | Binary::AShr) if of(0) == ThreadIndex && constant() >= Some(warp.ilog2().into()) => {
            Uniform
        }
        Op::Binary(Binary::And) if of(0) == ThreadIndex && constant().is_some_and(|mask| mask % warp == 0) => Uniform,
        Op::Compare(Comparison::Signed(relation) | Comparison::Unsigned(relation)) if of(0) == ThreadIndex => {
            match (relation, constant().map(|bound| bound % warp)) {
                (Relation::Lt | Relation::Ge, Some(0)) | (Relation::Le | Relation::Gt, Some(31)) => Uniform,
                _ => Varying,
            }
        }
        _ => like_operands,
    }
}
