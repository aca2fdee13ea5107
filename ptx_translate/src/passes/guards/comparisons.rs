//! LLVM merges a comparison with its neighbours in two wrong ways.

use rustc_hash::FxHashMap;

use super::{hidden, source_of_bits};
use crate::ir::*;

/// LLVM takes `sum < addend` for a carry. It then makes one addition with carry of `(x + y) + carry`, and that
/// instruction's carry wrongly includes the one of `x + y`. Without such comparisons it forms no carries.
pub fn hide_carries(function: &mut Function) {
    function.rewrite(|b, _, node| {
        let (Op::Compare(Comparison::Unsigned(_)), &[left, right]) = (node.op, &node.operands[..]) else { return None };
        let (ty, is_constant) = (b.ty(left), |value| b.as_constant(value).is_some());
        // A 64-bit sum has a carry within it, so there even `x + 1 == 0` counts.
        if ty != I64 && (ty != I32 || is_constant(left) || is_constant(right)) {
            return None;
        }
        // Unlike a hidden copy, this keeps a uniform value uniform.
        let disguised = |value| b.xor(value, b.emit(Op::HiddenConstant(0), ty, &[]));
        let operands = if is_constant(left) { [left, disguised(right)] } else { [disguised(left), right] };
        Some(b.emit(node.op, node.ty, &operands))
    });
}

/// LLVM makes `x` of the constant in `x != K ? y : K`, even if that test also fails for NaN. It forms such a test from
/// one for equality, or from two of the same operands.
pub fn hide_float_constants(function: &mut Function) {
    let mut tests = FxHashMap::<_, u32>::default();
    for test in function.placed().filter_map(|node| Test::of(function, node)) {
        *tests.entry(test.operands).or_default() += 1;
    }
    if tests.is_empty() {
        return;
    }
    function.rewrite(|b, _, node| {
        let test =
            Test::of(&b.function(), node).filter(|test| test.is_equality || tests.get(&test.operands) > Some(&1))?;
        let mut operands = node.operands.clone();
        let constant = b.constant(b.ty(operands[0]), test.operands.1);
        operands[test.constant_index] = hidden(b, constant);
        Some(b.emit(node.op, node.ty, &operands))
    });
}

/// A comparison of a float with a constant that is neither zero nor infinite.
struct Test {
    operands: (Value, u64),
    constant_index: usize,
    is_equality: bool,
}

impl Test {
    fn of(function: &Function, node: &Node) -> Option<Self> {
        let Op::Compare(Comparison::Ordered(relation) | Comparison::Unordered(relation)) = node.op else { return None };
        let ty = Some(function.nodes[node.operands[0]].ty).filter(|ty| ty.lanes == 1)?;
        let source = |index: usize| source_of_bits(function, node.operands[index]);
        let (constant_index, bits) = (0..2).find_map(|index| Some((index, function.constant(source(index))?)))?;
        let infinity = match ty {
            F16 => 0x7c00,
            F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        };
        let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
        let test = Self { operands: (source(1 - constant_index), bits), constant_index, is_equality };
        (1..infinity).contains(&(bits & !ty.sign_bit())).then_some(test)
    }
}
