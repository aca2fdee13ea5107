//! Keeps LLVM from optimisations that would change results.

use crate::ir::intrinsic::CANONICALIZE;
use crate::ir::*;

pub fn run(function: &mut Function) {
    limit_fusion(function);
    hide_division_ranges(function);
    separate_narrowing(function);
    hide_zero_addends(function);
    hide_generic_frame_addresses(function);
}

/// LLVM 22 copies such an address into the arms of divergent branches, and then loses it on some of their paths.
fn hide_generic_frame_addresses(function: &mut Function) {
    let is_from_frame = |function: &Function, node: &Node| {
        node.op == Op::Cast(Cast::PointerToInt) && {
            let pointer = &function.nodes[node.operands[0]];
            pointer.op == Op::Cast(Cast::AddressSpace)
                && function.nodes[pointer.operands[0]].ty.space() == Some(Space::Local)
        }
    };
    if function.placed().any(|node| is_from_frame(function, node)) {
        function.rewrite(|b, _, node| {
            let applies = is_from_frame(&b.function(), node);
            applies.then(|| b.xor(b.address(node.operands[0]), b.emit(Op::HiddenZero, I64, &[])))
        });
    }
}

/// LLVM takes `0 - x` for `-x`, which has the wrong sign when `x` is zero. It also makes that out of `-x + 0`.
fn hide_zero_addends(function: &mut Function) {
    let is_sum =
        |node: &Node| matches!(node.op, Op::Float { op: FloatOp::Add | FloatOp::Sub, .. }) && node.ty.lanes == 1;
    if !function
        .placed()
        .any(|node| is_sum(node) && node.operands.iter().any(|&term| function.constant(term) == Some(0)))
    {
        return;
    }
    function.rewrite(|b, _, node| {
        let index = node.operands.iter().position(|&term| is_sum(node) && b.as_constant(term) == Some(0))?;
        let mut terms = node.operands.clone();
        terms[index] = b.bitcast(b.unsigned(b.emit(Op::HiddenZero, I32, &[]), Type::int(node.ty.bits())), node.ty);
        Some(b.emit(node.op, node.ty, &terms))
    });
}

/// LLVM merges a product and its conversion to f16 into one multiply-add with +0, which loses the sign of a zero.
fn separate_narrowing(function: &mut Function) {
    let narrows = |node: &Node| node.op == Op::Cast(Cast::FloatTruncate) && node.ty.element() == F16;
    if function.placed().any(narrows) {
        function.rewrite(|b, _, node| {
            let wide = node.operands.first().filter(|&&wide| narrows(node) && b.as_constant(wide).is_none())?;
            Some(b.resize_float(b.emit(Op::HiddenCopy, b.ty(*wide), &[*wide]), node.ty))
        });
    }
}

/// LLVM fuses a product into a sum even if the rounded product is used elsewhere too. Code that goes on to compensate
/// for the product's rounding error, as `powf` does, then compensates for an error that was not made.
fn limit_fusion(function: &mut Function) {
    const FUSABLE: Op = Op::Float { op: FloatOp::Mul, fusable: true };
    if !function.contains(|op| op == FUSABLE) {
        return;
    }
    let users = function.users();
    for product in function.nodes.handles() {
        let is_only_summed = |mut value: Value| loop {
            match users[value][..] {
                [user] if function.nodes[user].op == Op::Intrinsic(CANONICALIZE) => value = user,
                [user] => break matches!(function.nodes[user].op, Op::Float { op: FloatOp::Add | FloatOp::Sub, .. }),
                _ => break false,
            }
        };
        if function.nodes[product].op == FUSABLE && !is_only_summed(product) {
            function.nodes[product].op = Op::Float { op: FloatOp::Mul, fusable: false };
        }
    }
}

/// When LLVM 19 knows that both operands of a division are narrow, it divides them as floats or at a smaller width.
/// That is wrong for sign-extended unsigned operands, for some 24-bit ones, and for the narrow minimum over -1.
fn hide_division_ranges(function: &mut Function) {
    let divides = |op| matches!(op, Op::Binary(Binary::UDiv | Binary::SDiv | Binary::URem | Binary::SRem));
    if !function.contains(divides) {
        return;
    }
    function.rewrite(|b, _, node| {
        let &[dividend, divisor] = &node.operands[..] else { return None };
        if !divides(node.op) || node.ty.bits() < 32 {
            return None;
        }
        let hidden = |value| b.xor(value, b.emit(Op::HiddenZero, node.ty, &[]));
        match b.as_constant(divisor) {
            None => Some(b.emit(node.op, node.ty, &[dividend, hidden(divisor)])),
            // These become shifts or multiplications first.
            Some(constant) if node.ty == I32 || constant.is_power_of_two() => None,
            Some(_) => Some(b.emit(node.op, node.ty, &[hidden(dividend), divisor])),
        }
    });
}
