//! Finds the branches that may split a warp, where lanes on both sides could wait for each other at a collective.

use rustc_hash::{FxHashMap, FxHashSet};

use super::reconverges;
use crate::analysis::Dominators;
use crate::ir::*;
use crate::passes::divergence::{Divergence, divergence};

/// A collective and its mask, if that is constant.
type Kind = (Collective, Option<u64>);

pub fn find(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Vec<Block> {
    // For each kind, the preorder numbers of its blocks in the dominator tree.
    let homes = function.homes();
    let mut places: FxHashMap<Kind, Vec<u32>> = FxHashMap::default();
    for &block in &cfg.order {
        for node in function.blocks[block].nodes.iter().map(|&value| &function.nodes[value]) {
            let Op::Collective(collective) = node.op else { continue };
            // A mask of the lanes that are running here, or an empty one, waits for nobody.
            let mask = &function.nodes[node.operands[0]];
            let is_running_lanes = mask.op == Op::Lane(LaneOp::ActiveMask) && homes[node.operands[0]] == Some(block);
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
    let is_entered_only_from = |branch: Block, arm: Block| {
        dominators.parent[arm] == branch
            && cfg.predecessors[arm].iter().all(|&from| from == branch || dominators.dominates(arm, from))
    };
    // If the arms under `block` can meet, the branches that choose between them.
    let rival_choices = |block: Block| {
        let (mut seen, mut choices, mut meets) = (Vec::new(), vec![block], false);
        for &arm in &dominators.children[block] {
            let kinds: Vec<Kind> = kinds_under(arm).collect();
            if kinds.is_empty() {
                continue;
            }
            let Some(more) = choices_for(function, cfg, dominators, block, arm) else { continue };
            meets |= kinds.iter().any(|kind| seen.iter().any(|other| could_meet(kind, other)));
            seen.extend(kinds);
            choices.extend(more);
        }
        meets.then_some((block, choices))
    };
    let forks = || cfg.order.iter().copied().filter(|&block| function.blocks[block].terminator.edges.len() > 1);
    let rivals: Vec<(Block, Vec<Block>)> = forks().filter_map(rival_choices).collect();

    // Lanes that skip a collective of the whole warp may come to it in a later round, or to another of its kind.
    let whole_warp = places.keys().filter(|kind| kind.1 == Some(I32.mask()));
    let leading: Vec<(Kind, FxHashSet<Block>)> =
        whole_warp.map(|&kind| (kind, leading_to(function, cfg, kind.0))).collect();
    let mut depth = function.blocks.table(0);
    if !leading.is_empty() {
        cfg.loops().flat_map(|cycle| cycle.body).for_each(|block| depth[block] += 1);
    }
    let is_skipped = |&block: &Block| {
        let successors = || function.blocks[block].terminator.successors();
        // In lockstep, lanes that leave a loop wait there for the others.
        let mut arms = successors().filter(|&arm| is_entered_only_from(block, arm) && depth[arm] >= depth[block]);
        arms.any(|arm| {
            let mut kinds = leading.iter().filter(|(kind, _)| kinds_under(arm).any(|own| own == *kind));
            kinds.any(|(_, leading)| {
                leading.contains(&arm) && successors().any(|other| other != arm && leading.contains(&other))
            })
        })
    };
    let skipped: Vec<Block> = forks().filter(is_skipped).collect();
    if rivals.is_empty() && skipped.is_empty() {
        return Vec::new();
    }

    let divergence = divergence(function, cfg, dominators);
    let of_test =
        |block: Block| function.blocks[block].terminator.operand.map_or(Divergence::Uniform, |test| divergence[test]);
    let may_split = |choices: &[Block]| choices.iter().any(|&choice| of_test(choice) != Divergence::Uniform);
    let rivals = rivals.into_iter().filter(|(_, choices)| may_split(choices)).map(|(block, _)| block);
    // Whole warps skip collectives in most kernels, so this asks for more than a doubt.
    rivals.chain(skipped.into_iter().filter(|&block| of_test(block) > Divergence::Doubtful)).collect()
}

/// The blocks from whose start the next reconvergence of the warp may be `collective`.
fn leading_to(function: &Function, cfg: &Cfg, collective: Collective) -> FxHashSet<Block> {
    let first_reconvergence = |block: Block| {
        let first = function.blocks[block].nodes.iter().find(|&&value| reconverges(function, value));
        first.map(|&value| function.nodes[value].op)
    };
    let mut work: Vec<Block> = cfg
        .order
        .iter()
        .copied()
        .filter(|&block| first_reconvergence(block) == Some(Op::Collective(collective)))
        .collect();
    let mut leading: FxHashSet<Block> = work.iter().copied().collect();
    while let Some(block) = work.pop() {
        work.extend(
            cfg.predecessors[block].iter().filter(|&&from| first_reconvergence(from).is_none() && leading.insert(from)),
        );
    }
    leading
}

/// The branches after `branch` that also decide whether `arm` is entered, as the second test of `a && b` does.
/// `None` if a collective lies on the way, since then `arm` is where the arms join.
fn choices_for(
    function: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    branch: Block,
    arm: Block,
) -> Option<Vec<Block>> {
    let mut between = FxHashSet::default();
    let mut work: Vec<Block> =
        cfg.predecessors[arm].iter().copied().filter(|&from| !dominators.dominates(arm, from)).collect();
    while let Some(block) = work.pop() {
        if block != branch && block != arm && between.insert(block) {
            if function.blocks[block].nodes.iter().any(|&value| matches!(function.nodes[value].op, Op::Collective(_))) {
                return None;
            }
            work.extend(&cfg.predecessors[block]);
        }
    }
    let can_leave = |&block: &Block| {
        function.blocks[block].terminator.successors().any(|next| next != arm && !between.contains(&next))
    };
    Some(between.iter().copied().filter(can_leave).collect())
}
