//! Turns the atomics that PCIe lacks into compare-and-swap loops.
//!
//! A global address may be in pinned or managed memory, and the bus has only add, exchange and compare-and-swap.
//! The GPU's other atomics would be lost there without an error. Shared memory has them all.

use super::spread::{Spread, spread};
use crate::ir::intrinsic::{IS_SHARED, TRAILING_ZEROS};
use crate::ir::*;

pub fn run(function: &mut Function) {
    if !function.contains(|op| matches!(op, Op::Atomic(..))) {
        return;
    }
    let cfg = Cfg::new(function);
    let spread = spread(function, &cfg, &cfg.dominators());
    let mut seems_common = function.nodes.table(false);
    for (value, node) in function.nodes.iter().filter(|(_, node)| matches!(node.op, Op::Atomic(..))) {
        seems_common[value] = spread[node.operands[0]] <= Spread::Doubtful;
    }
    function.rewrite(|b, value, node| {
        let (Op::Atomic(op, order, scope), &[pointer, operand]) = (node.op, &node.operands[..]) else { return None };
        let in_loop =
            |pointer| b.bitcast(Update { b, op, pointer, operand, order, scope }.run(seems_common[value]), node.ty);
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

/// One atomic operation. What is in memory is handled as an integer.
struct Update<'a, 'f> {
    b: &'a Builder<'f>,
    op: AtomicOp,
    pointer: Value,
    operand: Value,
    order: Order,
    scope: Scope,
}

impl Update<'_, '_> {
    /// Gives the old value. `seems_common` says that the lanes probably have one address.
    fn run(&self, seems_common: bool) -> Value {
        let (b, is_relaxed) = (self.b, self.order == Order::Relaxed);
        let first =
            b.load(self.pointer, Type::int(b.ty(self.operand).bits()), AccessKind::Atomic(Order::Relaxed, self.scope));
        let attempt = |[expected]: [Value; 1]| {
            let found = self.swap(expected, self.apply(expected, self.operand));
            (b.ne(found, expected), [found])
        };
        // Most first tries succeed, and need no loop.
        let (has_failed, [found]) = attempt([first]);
        let lane_by_lane = || b.repeat([found], attempt)[0];
        let again = || {
            if is_relaxed && matches!(self.op, AtomicOp::Combine(reduction) if reduction != Reduction::Xor) {
                return self.while_it_changes(found);
            }
            if !(is_relaxed && seems_common) {
                return lane_by_lane();
            }
            let (lanes, address) = (b.active_lanes(), b.address(self.pointer));
            let others = b.ballot(b.ne(address, b.read_lane(address, b.total(TRAILING_ZEROS, lanes))));
            b.choose(b.eq(others, 0), || self.for_all_lanes(lanes, found), lane_by_lane)
        };
        b.choose(has_failed, again, || found)
    }

    /// Minima, maxima and masks mostly change nothing, and then the read is the whole operation.
    fn while_it_changes(&self, first: Value) -> Value {
        let b = self.b;
        let attempt = |[expected, wanted]: [Value; 2]| {
            let found = self.swap(expected, wanted);
            let next = self.apply(found, self.operand);
            (b.and(b.ne(found, expected), b.ne(next, found)), [found, next])
        };
        let wanted = self.apply(first, self.operand);
        b.choose(b.ne(wanted, first), || b.repeat([first, wanted], attempt)[0], || first)
    }

    /// One swap for lanes of one address, of which only one would win each round. Their operands are applied one after
    /// another, since a sum of the operands would round differently.
    fn for_all_lanes(&self, lanes: Value, seen: Value) -> Value {
        let (b, leader) = (self.b, self.b.total(TRAILING_ZEROS, lanes));
        let [_, own] = b.repeat([b.read_lane(seen, leader), seen], |[expected, _]| {
            let [_, total, own] = b.repeat([lanes, expected, expected], |[remaining, total, own]| {
                let lane = b.total(TRAILING_ZEROS, remaining);
                let operand = b.bitcast(b.read_lane(self.operand, lane), b.ty(self.operand));
                let remaining = b.and(remaining, b.sub(remaining, 1));
                (
                    b.ne(remaining, 0),
                    [remaining, self.apply(total, operand), b.select(b.eq(b.lane(), lane), total, own)],
                )
            });
            let found =
                b.read_lane(b.choose(b.eq(b.lane(), leader), || self.swap(expected, total), || expected), leader);
            (b.ne(found, expected), [found, own])
        });
        own
    }

    fn swap(&self, expected: Value, wanted: Value) -> Value {
        self.b.emit(Op::CompareExchange(self.order, self.scope), self.b.ty(expected), &[self.pointer, expected, wanted])
    }

    fn apply(&self, old: Value, operand: Value) -> Value {
        let (b, old) = (self.b, self.b.bitcast(old, self.b.ty(operand)));
        b.bits(match self.op {
            AtomicOp::Exchange => operand,
            AtomicOp::Combine(reduction) => b.reduce(reduction, old, operand),
            AtomicOp::Increment => b.select(b.ult(old, operand), b.add(old, 1), 0),
            AtomicOp::Decrement => b.min(b.sub(old, 1), operand, false),
            // In global memory, PTX's f32 addition flushes subnormals.
            AtomicOp::FloatAdd if b.ty(old) == F32 => b.emit(Op::FlushedSum, F32, &[old, operand]),
            AtomicOp::FloatAdd => b.float(FloatOp::Add, old, operand),
        })
    }
}
