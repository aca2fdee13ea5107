//! Turns the atomics that PCIe lacks into compare-and-swap loops.
//!
//! A global address may be in pinned or managed memory, and the bus has only add, exchange and compare-and-swap.
//! The GPU's other atomics would be lost there without an error. Shared memory has them all.

use crate::ir::intrinsic::IS_SHARED;
use crate::ir::*;

pub fn run(function: &mut Function) {
    if !function.contains(|op| matches!(op, Op::Atomic(..))) {
        return;
    }
    function.rewrite(|b, _, node| {
        let (Op::Atomic(op, order, scope), &[pointer, operand]) = (node.op, &node.operands[..]) else { return None };
        let in_loop = |pointer| {
            let change = |old| b.bits(apply(b, op, b.bitcast(old, node.ty), operand));
            b.bitcast(swap_in(b, pointer, Type::int(node.ty.bits()), (order, scope), change), node.ty)
        };
        match b.space(pointer) {
            Space::Shared => None,
            // LLVM would turn an addition of zero into an `or`.
            _ if op == AtomicOp::ADD && b.as_constant(operand).unwrap_or(0) == 0 => {
                Some(b.atomic(op, pointer, b.xor(operand, b.emit(Op::HiddenZero, node.ty, &[])), order, scope))
            }
            _ if op == AtomicOp::ADD || op == AtomicOp::Exchange => None,
            Space::Generic => Some(b.choose(
                b.call(IS_SHARED, BOOL, &[pointer]),
                || b.atomic(op, b.in_space(pointer, Space::Shared), operand, order, scope),
                || in_loop(b.in_space(pointer, Space::Global)),
            )),
            _ => Some(in_loop(pointer)),
        }
    });
}

/// Replaces an integer by `change` of it, and gives the old value. Most first tries succeed, and need no loop.
fn swap_in(
    b: &Builder,
    pointer: Value,
    ty: Type,
    (order, scope): (Order, Scope),
    change: impl Fn(Value) -> Value,
) -> Value {
    let attempt = |[expected]: [Value; 1]| {
        let found = b.emit(Op::CompareExchange(order, scope), ty, &[pointer, expected, change(expected)]);
        (b.ne(found, expected), [found])
    };
    let (has_failed, found) = attempt([b.load(pointer, ty, AccessKind::Atomic(Order::Relaxed, scope))]);
    b.choose(has_failed, || b.repeat(found, attempt)[0], || found[0])
}

fn apply(b: &Builder, op: AtomicOp, old: Value, operand: Value) -> Value {
    match op {
        AtomicOp::Exchange => operand,
        AtomicOp::Combine(reduction) => b.reduce(reduction, old, operand),
        AtomicOp::Increment => b.select(b.ult(old, operand), b.add(old, 1), 0),
        AtomicOp::Decrement => b.min(b.sub(old, 1), operand, false),
        // In global memory, PTX's f32 addition flushes subnormals.
        AtomicOp::FloatAdd if b.ty(old) == F32 => b.emit(Op::FlushedSum, F32, &[old, operand]),
        AtomicOp::FloatAdd => b.float(FloatOp::Add, old, operand),
    }
}
