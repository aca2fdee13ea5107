//! LLVM makes one `v_perm_b32` of an expression that only moves bytes. If it meets an arithmetic shift on the way, it takes
//! zeros or the word's own bytes for the copies of the sign.
//!
//! The selector of such a permute always takes byte 0 from the first source, which has the bytes 4 to 7. Our own permutes
//! never do, so the selected instructions show whether LLVM made any. If it did, the kernel is translated again, and
//! whatever goes into the moving of bytes is hidden.

use super::hidden;
use crate::ir::intrinsic::*;
use crate::ir::*;

/// Makes each permute with a constant selector take byte 0 from its second source. A funnel shift by whole bytes becomes
/// such a permute before LLVM makes one of it.
pub fn mark_own_permutes(function: &mut Function) {
    if !function.contains(|op| matches!(op, Op::Intrinsic(PERMUTE_BYTES | FUNNEL_LEFT | FUNNEL_RIGHT))) {
        return;
    }
    function.rewrite(|b, _, node| {
        let (Op::Intrinsic(intrinsic), I32, &[high, low, control]) = (node.op, node.ty, &node.operands[..]) else {
            return None;
        };
        let from_byte = |first: u64| [high, low, b.word(0x0302_0100 + first * 0x0101_0101)];
        let operands = match (intrinsic, b.as_constant(control)?) {
            (PERMUTE_BYTES, selector) if selector & 0xf8f8_f8fc == 4 => [low, high, b.word(selector ^ 0x0404_0404)],
            (FUNNEL_RIGHT, by @ (8 | 16 | 24)) => from_byte(by / 8),
            (FUNNEL_LEFT, by @ (8 | 16 | 24)) => from_byte(4 - by / 8),
            _ => return None,
        };
        Some(b.call(PERMUTE_BYTES, I32, &operands))
    });
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Masks or merges bits. Sign bytes that reach it can end up in a permute.
    Picks,
    /// Moves bits, and leaves those of the sign at the top.
    Passes,
    /// LLVM cannot make an arithmetic shift of it.
    Opaque,
    /// Anything else may become one, as `((x >> 24) ^ 128) - 128` does.
    Computes,
}

fn role(function: &Function, value: Value) -> Role {
    let node = &function.nodes[value];
    let has_constant = || node.operands.iter().any(|&operand| function.constant(operand).is_some());
    let is_narrow = |ty: Type| ty.element().bits() < 32;
    match node.op {
        _ if node.ty.element() == BOOL || node.ty.space().is_some() => Role::Opaque,
        Op::Binary(Binary::And | Binary::Or | Binary::LShr) => Role::Picks,
        Op::Binary(Binary::UDiv | Binary::URem) if has_constant() => Role::Picks,
        Op::Intrinsic(PERMUTE_BYTES | FUNNEL_LEFT | FUNNEL_RIGHT | REVERSE_BITS) => Role::Picks,
        Op::Cast(Cast::Truncate | Cast::ZeroExtend | Cast::Bits) | Op::Extract | Op::Insert => {
            let is_narrow = is_narrow(node.ty) || is_narrow(function.nodes[node.operands[0]].ty);
            if is_narrow { Role::Picks } else { Role::Passes }
        }
        Op::Binary(Binary::Shl) => Role::Passes,
        Op::Binary(Binary::Mul) if has_constant() => Role::Passes,
        Op::Constant(_) | Op::Undefined | Op::HiddenConstant(_) | Op::HiddenCopy | Op::HiddenUniform => Role::Opaque,
        Op::Float { .. } | Op::Directed(..) | Op::Atomic(..) | Op::CompareExchange(..) => Role::Opaque,
        Op::Load(access) if access.kind != AccessKind::Plain => Role::Opaque,
        Op::Intrinsic(SMIN | SMAX | UMIN | UMAX | ABS | SADD_SAT | SSUB_SAT | UADD_SAT | USUB_SAT) => Role::Computes,
        Op::Intrinsic(_) => Role::Opaque,
        _ => Role::Computes,
    }
}

pub fn hide_sources(function: &mut Function) {
    let roles: Vec<Role> = function.nodes.handles().map(|value| role(function, value)).collect();
    let placed = function.blocks.items().flat_map(|block| block.nodes.iter().copied());
    let mut work: Vec<Value> = placed.filter(|value| roles[value.index()] == Role::Picks).collect();
    let mut moves_bytes = function.nodes.table(false);
    while let Some(value) = work.pop() {
        if !std::mem::replace(&mut moves_bytes[value], true) {
            work.extend(function.nodes[value].operands.iter().filter(|operand| roles[operand.index()] == Role::Passes));
        }
    }
    function.rewrite(|b, value, node| {
        if !moves_bytes[value] {
            return None;
        }
        let hide_computed = |&operand: &Value| {
            let is_computed = role(&b.function(), operand) == Role::Computes;
            if is_computed { hidden(b, operand) } else { operand }
        };
        let operands: Operands = node.operands.iter().map(hide_computed).collect();
        (operands != node.operands).then(|| b.emit(node.op, node.ty, &operands))
    });
}
