//! Bitwise logic and shifts.

use super::bits::limited;
use super::{Form, effect, value};
use crate::error::Result;
use crate::ir::intrinsic::*;
use crate::ir::*;
use crate::lower::Site;

pub const FORMS: &[Form] = &[
    value("and pred|$bits", "=T, T, T", |s| s.and(s.source(1), s.source(2))),
    value("or pred|$bits", "=T, T, T", |s| s.or(s.source(1), s.source(2))),
    value("xor pred|$bits", "=T, T, T", |s| s.xor(s.source(1), s.source(2))),
    value("not pred|$bits", "=T, T", |s| s.not(s.source(1))),
    value("cnot $bits", "=T, T", |s| s.unsigned(s.eq(s.source(1), 0), s.data_type().storage())),
    value("lop3 b32", "=T, T, T, T, #", look_up),
    effect("lop3 and|or b32", "=T|pred!, T, T, T, #, pred", look_up_and_test),
    value("shl $bits", "=T, T, u32", |s| shift_left(s, s.source(1), s.source(2))),
    value("shr $bits|$int", "=T, T, u32", |s| shift_right(s, s.source(1), s.source(2), s.data_type().is_signed())),
    value("shf l|r clamp|wrap b32", "=T, T, T, u32", funnel_shift),
];

/// A shift by the width or more moves every bit out.
fn shift(b: &Builder, op: Binary, a: Value, amount: Value) -> Value {
    let ty = b.ty(a);
    b.select(b.ult(amount, ty.bits()), b.binary(op, a, b.unsigned(amount, ty)), 0)
}

pub fn shift_left(b: &Builder, a: Value, amount: Value) -> Value {
    shift(b, Binary::Shl, a, amount)
}

pub fn shift_right(b: &Builder, a: Value, amount: Value, signed: bool) -> Value {
    let ty = b.ty(a);
    if signed {
        b.ashr(a, b.unsigned(b.min(amount, ty.bits() - 1, false), ty))
    } else {
        shift(b, Binary::LShr, a, amount)
    }
}

fn funnel_shift(s: &Site) -> Value {
    let (low, high, amount) = (s.source(1), s.source(2), limited(s, 3));
    let (intrinsic, fully_shifted) = if s.has("l") { (FUNNEL_LEFT, low) } else { (FUNNEL_RIGHT, high) };
    s.select(s.eq(amount, 32), fully_shifted, s.call(intrinsic, I32, &[high, low, amount]))
}

/// Expands the truth table by its first input, then by the others. Equal and constant halves fold away.
fn truth_table(b: &Builder, table: u64, inputs: &[Value]) -> Value {
    let Some((&input, rest)) = inputs.split_first() else { return b.word(-((table & 1) as i32)) };
    let half = 1 << rest.len();
    let all = (1 << half) - 1;
    let (if_set, if_clear) = (table >> half & all, table & all);
    let of = |table| truth_table(b, table, rest);
    match (if_set, if_clear) {
        _ if if_set == if_clear => of(if_set),
        _ if if_set == if_clear ^ all => b.xor(input, of(if_clear)),
        _ if if_set == all => b.or(input, of(if_clear)),
        _ => b.or(b.and(input, of(if_set)), b.and(b.not(input), of(if_clear))),
    }
}

fn look_up(s: &Site) -> Value {
    truth_table(s, s.as_constant(s.source(4)).unwrap_or(0), &[1, 2, 3].map(|index| s.source(index)))
}

fn look_up_and_test(s: &Site) -> Result<()> {
    let result = look_up(s);
    s.give_all(0, &[result, super::compare::combine(s, s.ne(result, 0), 5)]);
    Ok(())
}
