//! Estimates which values differ between the lanes of a warp.

use crate::analysis::{Dominators, Loop};
use crate::ir::intrinsic::{HIDDEN_ARGUMENTS, Lanes, THREAD_X};
use crate::ir::*;

/// How a value differs between the lanes of a warp.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Divergence {
    Uniform,
    /// Not known to be uniform, but not derived from the lane's number either, like `%tid.y`.
    Doubtful,
    /// `%tid.x` and an offset, so that its quotient by 32 is the warp's number in any usual launch.
    ThreadIndex,
    Varying,
}

pub fn divergence(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Arena<Value, Divergence> {
    let mut inputs = function.incoming();
    for (block, choices) in choices(function, cfg, dominators).iter() {
        let tests = choices.iter().filter_map(|&choice| function.blocks[choice].terminator.operand);
        function.blocks[block].parameters.iter().for_each(|&parameter| inputs[parameter].extend(tests.clone()));
    }
    let mut users = function.users();
    inputs.iter().for_each(|(parameter, inputs)| inputs.iter().for_each(|&input| users[input].push(parameter)));

    let mut divergence = function.nodes.table(Divergence::Uniform);
    let mut work: Vec<Value> = function.nodes.handles().rev().collect();
    while let Some(value) = work.pop() {
        let found = match function.nodes[value].op {
            Op::BlockParameter => combined(inputs[value].iter().map(|&input| divergence[input])),
            _ => derive(function, &divergence, &function.nodes[value]),
        };
        if found > divergence[value] {
            divergence[value] = found;
            work.extend(&users[value]);
        }
    }
    divergence
}

/// For each block, the branches that its parameters depend on: those that choose the edge to it, or that end its loop.
fn choices(function: &Function, cfg: &Cfg, dominators: &Dominators) -> Arena<Block, Vec<Block>> {
    let is_join =
        |block: Block| cfg.predecessors[block].iter().filter(|&&from| !cfg.is_back_edge(from, block)).count() > 1;
    let mut choices = function.blocks.table(Vec::new());
    for &block in cfg.order.iter().filter(|&&block| !function.blocks[block].parameters.is_empty()) {
        let (back, forward): (Vec<Block>, Vec<Block>) =
            cfg.predecessors[block].iter().partition(|&&from| cfg.is_back_edge(from, block));
        for (sources, top) in [(forward, dominators.parent[block]), (back, block)] {
            for mut from in sources.iter().copied().filter(|_| sources.len() > 1) {
                choices[block].push(from);
                while from != top && from != Block::ENTRY {
                    // A branch whose arms have joined again chooses nothing.
                    let has_joined = is_join(from);
                    from = dominators.parent[from];
                    choices[block].extend((!has_joined || from == top).then_some(from));
                }
            }
        }
    }
    for Loop { header, body, .. } in cfg.loops() {
        let can_leave =
            |&&block: &&Block| function.blocks[block].terminator.successors().any(|next| !body.contains(&next));
        choices[header].extend(body.iter().filter(can_leave));
    }
    choices
}

/// Of a value that is some function of these.
fn combined(inputs: impl Iterator<Item = Divergence>) -> Divergence {
    inputs
        .max()
        .map_or(Divergence::Uniform, |most| if most == Divergence::ThreadIndex { Divergence::Varying } else { most })
}

/// Whether adding this to `%tid.x` leaves each warp within one multiple of 32: it is a multiple of 32 or of the block's
/// size, or it is the bias of a signed division, which is 0 for an index.
fn keeps_warps(function: &Function, addend: Value) -> bool {
    let operand = |value: Value, index: usize| function.nodes[value].operands[index];
    let is_multiple = |value| function.constant(value).is_some_and(|number| number % u64::from(WARP_SIZE) == 0);
    let is_launch_size = |mut value: Value| {
        if function.nodes[value].op == Op::Cast(Cast::ZeroExtend) {
            value = operand(value, 0);
        }
        matches!(function.nodes[value].op, Op::Load(_))
            && function.nodes[function.base(operand(value, 0))].op == Op::Intrinsic(HIDDEN_ARGUMENTS)
    };
    match function.nodes[addend].op {
        Op::Binary(Binary::Mul) => {
            function.nodes[addend].operands.iter().any(|&factor| is_multiple(factor) || is_launch_size(factor))
        }
        Op::Binary(Binary::Shl) => function.constant(operand(addend, 1)) >= Some(WARP_SIZE.ilog2().into()),
        Op::Binary(Binary::LShr) => {
            let sign = operand(addend, 0);
            function.nodes[sign].op == Op::Binary(Binary::AShr) && function.constant(operand(sign, 1)) == Some(31)
        }
        _ => is_multiple(addend),
    }
}

fn derive(function: &Function, divergence: &Arena<Value, Divergence>, node: &Node) -> Divergence {
    use Divergence::*;
    let of = |index: usize| divergence[node.operands[index]];
    let constant = || function.constant(node.operands[1]);
    let warp = u64::from(WARP_SIZE);
    let like_operands = combined(node.operands.iter().map(|&operand| divergence[operand]));
    match node.op {
        Op::Intrinsic(intrinsic) if intrinsic == THREAD_X => ThreadIndex,
        Op::Lane(LaneOp::Number | LaneOp::Rank) => Varying,
        Op::Lane(_) => Uniform,
        Op::Intrinsic(intrinsic) if intrinsic.lanes == Lanes::Varying => Doubtful,
        Op::Intrinsic(intrinsic) if intrinsic.lanes == Lanes::Uniform => Uniform,
        Op::Input(_) | Op::Slot(_) | Op::ThreadState | Op::Call(_) | Op::Atomic(..) | Op::CompareExchange(..) => {
            like_operands.max(Doubtful)
        }
        Op::Collective(Collective::Ballot | Collective::Reduce(_) | Collective::BarrierCount) if of(0) == Uniform => {
            Uniform
        }
        Op::Collective(Collective::Shuffle) if of(2) == Uniform => Uniform,
        Op::Cast(Cast::ZeroExtend | Cast::SignExtend) => of(0),
        Op::Binary(Binary::Add)
            if [0, 1].into_iter().any(|index| of(index) <= Doubtful && keeps_warps(function, node.operands[index])) =>
        {
            of(0).max(of(1))
        }
        Op::Binary(Binary::LShr | Binary::AShr) if of(0) == ThreadIndex && constant() >= Some(warp.ilog2().into()) => {
            Uniform
        }
        Op::Binary(Binary::And | Binary::UDiv | Binary::SDiv)
            if of(0) == ThreadIndex && constant().is_some_and(|by| by % warp == 0) =>
        {
            Uniform
        }
        Op::Compare(Comparison::Signed(relation) | Comparison::Unsigned(relation)) if of(0) == ThreadIndex => {
            match (relation, constant().map(|bound| bound % warp)) {
                (Relation::Lt | Relation::Ge, Some(0)) | (Relation::Le | Relation::Gt, Some(31)) => Uniform,
                _ => Varying,
            }
        }
        _ => like_operands,
    }
}
