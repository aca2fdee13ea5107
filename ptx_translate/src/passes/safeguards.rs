//! Keeps LLVM from optimisations that would change results.

use std::collections::HashSet;

use crate::ir::intrinsic::{CANONICALIZE, FMA, IS_CONSTANT};
use crate::ir::*;

pub fn run(function: &mut Function) {
    limit_fusion(function);
    separate_narrowing(function);
    hide_zero_addends(function);
    hide_runs_of_ones(function);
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
            applies.then(|| b.xor(b.address(node.operands[0]), b.emit(Op::HiddenConstant(0), I64, &[])))
        });
    }
}

/// LLVM takes `0 - x` for `-x`, which has the wrong sign when `x` is zero. It also makes that out of `-x + 0`.
/// It finds more zeros than we do, so it is asked about each term that could be one. The question leaves no code.
fn hide_zero_addends(function: &mut Function) {
    let is_sum = |op| matches!(op, Op::Float { op: FloatOp::Add | FloatOp::Sub, .. }) || op == Op::Intrinsic(FMA);
    if !function.contains(is_sum) {
        return;
    }
    let mut unknown = HashSet::new();
    function.rewrite(|b, value, node| {
        let is_known = |term: &Value| !unknown.contains(term);
        let is_unknown = match node.op {
            Op::Load(_) => reads_unknown_value(b, node),
            Op::Intrinsic(intrinsic) if intrinsic != FMA && intrinsic != CANONICALIZE => false,
            Op::Float { .. } | Op::Extract | Op::Intrinsic(_) => !node.operands.iter().all(is_known),
            Op::Cast(Cast::Bits | Cast::FloatExtend | Cast::FloatTruncate) => !is_known(&node.operands[0]),
            _ => false,
        };
        let addends = match node.op {
            _ if node.ty.lanes > 1 => 0..0,
            Op::Float { op: FloatOp::Add | FloatOp::Sub, .. } => 0..2,
            // With a factor of 1 or -1 this becomes a sum.
            op if op == Op::Intrinsic(FMA) && node.operands[..2].iter().any(is_known) => 2..3,
            _ => 0..0,
        };
        let mut terms = node.operands.clone();
        for term in terms[addends].iter_mut().filter(|term| is_known(term)) {
            *term = hidden_if_zero(b, *term);
        }
        let replacement = (terms != node.operands).then(|| b.emit(node.op, node.ty, &terms));
        if is_unknown {
            unknown.insert(replacement.unwrap_or(value));
        }
        replacement
    });
}

fn hidden_if_zero(b: &Builder, term: Value) -> Value {
    let ty = b.ty(term);
    let zero = || b.bitcast(b.unsigned(b.emit(Op::HiddenConstant(0), I32, &[]), Type::int(ty.bits())), ty);
    match b.as_constant(term) {
        Some(0) => zero(),
        Some(_) => term,
        None => b.select(b.and(b.call(IS_CONSTANT, BOOL, &[term]), b.eq(b.bits(term), 0)), zero(), term),
    }
}

/// LLVM follows values through local memory, and knows the contents of constants.
fn reads_unknown_value(b: &Builder, load: &Node) -> bool {
    matches!(b.space(load.operands[0]), Space::Global | Space::Shared)
}

/// When LLVM 19 knows that a half of one operand of a 64-bit `or` is all ones, as in `x | ~u64(y)`, it leaves that half
/// of the result undefined. It also makes an `or` out of `~(~x & y)`.
fn hide_runs_of_ones(function: &mut Function) {
    if !function.placed().any(|node| node.ty == I64 && matches!(node.op, Op::Binary(Binary::Or | Binary::Xor))) {
        return;
    }
    function.rewrite(|b, _, node| {
        let (I64, &[left, right]) = (node.ty, &node.operands[..]) else { return None };
        // Two of these would cancel in an `xor`.
        let hidden = |value| b.add(value, b.emit(Op::HiddenConstant(0), I64, &[]));
        let mut constants = [left, right].into_iter().filter_map(|operand| b.as_constant(operand));
        match node.op {
            Op::Binary(Binary::Xor) if constants.any(|bits| bits == u64::MAX) => Some(hidden(b.xor(left, right))),
            // LLVM splits this into halves early, and those it gets right.
            Op::Binary(Binary::Or) if constants.any(has_uniform_half) => None,
            Op::Binary(Binary::Or) => {
                let is_safe = |operand| b.as_constant(operand).is_some() || shows_few_ones(b, operand, 6);
                let operands = [left, right].map(|operand| if is_safe(operand) { operand } else { hidden(operand) });
                (operands != [left, right]).then(|| b.emit(node.op, I64, &operands))
            }
            _ => None,
        }
    });
}

fn has_uniform_half(bits: u64) -> bool {
    [bits as u32, (bits >> 32) as u32].iter().any(|half| [0, u32::MAX].contains(half))
}

/// Whether LLVM can know only a few bits of a 64-bit value to be ones, unless it knows the whole value.
fn shows_few_ones(b: &Builder, value: Value, depth: u32) -> bool {
    let node = b.node(value);
    let holds_for = |index: usize| depth > 0 && shows_few_ones(b, node.operands[index], depth - 1);
    match node.op {
        Op::Constant(bits) => bits.count_ones() < 8,
        Op::Cast(Cast::ZeroExtend) => true,
        Op::Load(_) => reads_unknown_value(b, &node),
        Op::Binary(Binary::Add) => node.operands.iter().any(|&term| b.node(term).op == Op::HiddenConstant(0)),
        Op::Binary(Binary::Shl | Binary::LShr) => b.as_constant(node.operands[1]) >= Some(32) || holds_for(0),
        Op::Binary(Binary::And) => holds_for(0) || holds_for(1),
        Op::Binary(Binary::Or | Binary::Xor) => holds_for(0) && holds_for(1),
        Op::Select => holds_for(1) && holds_for(2),
        _ => false,
    }
}

/// LLVM merges a product and its conversion to f16 into one multiply-add with +0, which loses the sign of a zero.
/// It would also have the texture unit convert, which rounds toward zero.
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
