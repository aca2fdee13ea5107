//! Turns the abstract operations on lanes into those of a wave of 32. No other pass knows the wave's size.

use crate::ir::intrinsic::*;
use crate::ir::*;

pub fn run(function: &mut Function) {
    if !function.contains(|op| matches!(op, Op::Lane(_))) {
        return;
    }
    function.rewrite(|b, _, node| {
        let Op::Lane(op) = node.op else { return None };
        let active_mask = || b.call(BALLOT, I32, &[b.boolean(true)]);
        Some(match op {
            LaneOp::Number => b.call(COUNT_LOWER_LANES, I32, &[b.word(-1), b.word(0)]),
            LaneOp::Rank => b.call(COUNT_LOWER_LANES, I32, &[active_mask(), b.word(0)]),
            LaneOp::ActiveMask => active_mask(),
            LaneOp::Ballot => b.call(BALLOT, I32, &node.operands),
            LaneOp::Read => b.call(READ_LANE, I32, &node.operands),
        })
    });
}
