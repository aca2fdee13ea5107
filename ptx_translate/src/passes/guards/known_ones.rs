//! LLVM folds a machine `or` of `x` and -1 to `x`. It meets one when it finds out late that 32 bits of a value are ones,
//! mostly as it splits a 64-bit `or`.
//!
//! Every one that LLVM knows of comes from a constant, so this hides the constants that can bring ones in.

use super::{hidden, hide_arguments};
use crate::ir::intrinsic::*;
use crate::ir::*;

pub fn hide_constants(function: &mut Function) {
    let integer_constant = |function: &Function, value: Value| {
        function.constant(value).filter(|_| function.nodes[value].ty.is_int() && function.nodes[value].ty != BOOL)
    };
    function.rewrite(|b, _, node| {
        let mut operands = node.operands.clone();
        for (index, operand) in operands.iter_mut().enumerate() {
            let constant = integer_constant(&b.function(), *operand);
            if constant.is_some_and(|bits| brings_ones(node.op, index, bits)) {
                *operand = hidden(b, *operand);
            }
        }
        (operands != node.operands).then(|| b.emit(node.op, node.ty, &operands))
    });
    hide_arguments(function, |function, _, argument| {
        integer_constant(function, argument).is_some_and(|bits| bits != 0)
    });
}

fn brings_ones(op: Op, index: usize, constant: u64) -> bool {
    /// Smaller addends stay, since they become the offsets of accesses.
    const LARGE: u64 = 1 << 15;
    match (op, index) {
        (Op::Binary(Binary::Sub), _) => true,
        (Op::Binary(Binary::Add | Binary::Mul), _) => constant >= LARGE,
        (Op::Binary(Binary::Or | Binary::Xor) | Op::Select, _) => constant != 0,
        (Op::Binary(Binary::Shl | Binary::LShr | Binary::AShr), 0) | (Op::Insert, 1) => constant != 0,
        (Op::Intrinsic(FUNNEL_LEFT | FUNNEL_RIGHT | PERMUTE_BYTES), 0 | 1) => constant != 0,
        (Op::Intrinsic(SMIN | SMAX | UMIN | UMAX), _) => constant >= LARGE,
        _ => false,
    }
}
