//! The video instructions. They compute on integers wide enough that nothing overflows before it is clamped.

use ptx_parse::ast::{Operand, OperandKind, Prefix};

use super::compare::comparison;
use super::{Form, effect};
use crate::error::{Fault, Result};
use crate::ir::intrinsic::ABS;
use crate::ir::*;
use crate::lower::Site;
use crate::syntax::DataType;

const PLAIN: &str = "<%r1>, <%r2.b1>, <%r3.h1>";
const MERGING: &str = "<%r1.h1>, <%r2.b1>, <%r3>, b32";
const SECONDARY: &str = "<%r1>, <%r2.h0>, <%r3.b3>, b32";
const HALVES: &str = "<%r1.h0>, <%r2.h21>, <%r3>, b32";
const BYTES: &str = "<%r1.b310>, <%r2>, <%r3.b0156>, b32";

pub const FORMS: &[Form] = &[
    effect("vadd|vsub|vabsdiff|vmin|vmax $int32 $int32 $int32 [sat]", PLAIN, scalar),
    effect("vadd|vsub|vabsdiff|vmin|vmax $int32 $int32 $int32 [sat]", MERGING, scalar),
    effect("vadd|vsub|vabsdiff|vmin|vmax $int32 $int32 $int32 [sat] add|min|max", SECONDARY, scalar),
    effect("vshl|vshr $int32 $int32 u32 [sat] clamp|wrap", PLAIN, scalar),
    effect("vshl|vshr $int32 $int32 u32 [sat] clamp|wrap", MERGING, scalar),
    effect("vshl|vshr $int32 $int32 u32 [sat] clamp|wrap add|min|max", SECONDARY, scalar),
    effect("vset $int32 $int32 $order", PLAIN, scalar),
    effect("vset $int32 $int32 $order", MERGING, scalar),
    effect("vset $int32 $int32 $order add|min|max", SECONDARY, scalar),
    effect("vmad $int32 $int32 $int32 [po] [sat] [shr7|shr15]", "=b32, <%r2.b1>, <%r3.h1>, <%r1>", multiply_add),
    effect("vadd2|vsub2|vavrg2|vabsdiff2|vmin2|vmax2 $int32 $int32 $int32 [sat|add]", HALVES, |s| simd(s, 16)),
    effect("vset2 $int32 $int32 $order [add]", HALVES, |s| simd(s, 16)),
    effect("vadd4|vsub4|vavrg4|vabsdiff4|vmin4|vmax4 $int32 $int32 $int32 [sat|add]", BYTES, |s| simd(s, 8)),
    effect("vset4 $int32 $int32 $order [add]", BYTES, |s| simd(s, 8)),
];

/// An operand such as `-a.b2`, taken apart.
struct Part<'a> {
    whole: Operand<'a>,
    is_negated: bool,
    /// The width of the parts that a selector names, and their numbers, lowest first.
    selector: Option<(u32, Vec<u32>)>,
}

impl<'a> Part<'a> {
    fn new(s: &Site<'a, '_>, index: usize) -> Result<Self> {
        let mut whole = s.operand(index)?.clone();
        let OperandKind::Symbol { prefix, selector, .. } = &mut whole.kind else {
            return Ok(Self { whole, is_negated: false, selector: None });
        };
        let is_negated = s.opcode() == "vmad" && prefix.take_if(|prefix| *prefix == Prefix::Minus).is_some();
        let parse = |text: &str| {
            let (width, digits) = text
                .strip_prefix('b')
                .map(|digits| (8, digits))
                .or(text.strip_prefix('h').map(|digits| (16, digits)))?;
            let numbers: Vec<u32> = digits.chars().rev().map(|digit| digit.to_digit(10)).collect::<Option<_>>()?;
            (!numbers.is_empty()).then_some((width, numbers))
        };
        // Any other selector names a lane of a vector.
        let parsed = selector.and_then(parse).inspect(|_| *selector = None);
        Ok(Self { whole, is_negated, selector: parsed })
    }

    fn bad_selector(&self) -> Fault {
        Fault::malformed("this instruction does not take that selector", self.whole.span)
    }

    fn read(&self, s: &Site) -> Result<Value> {
        s.read(&self.whole, DataType::untyped(32), false)
    }

    fn write(&self, s: &Site, value: Value) -> Result<()> {
        s.write(s.destinations(&self.whole, DataType::untyped(32), 1, false)?[0], s.unsigned(value, I32));
        Ok(())
    }

    /// The position and width of the one part that a scalar instruction selects.
    fn field(&self) -> Result<(u32, u32)> {
        match &self.selector {
            None => Ok((0, 32)),
            Some((width, numbers)) if numbers.len() == 1 && numbers[0] * width < 32 => Ok((numbers[0] * width, *width)),
            Some(_) => Err(self.bad_selector()),
        }
    }

    fn extended(&self, s: &Site, ty: DataType, wide: Type) -> Result<Value> {
        let (position, width) = self.field()?;
        Ok(s.resize(s.field(self.read(s)?, position, width, ty.is_signed()), wide, ty.is_signed()))
    }

    /// The numbers of the parts that a SIMD instruction selects, each below `limit`.
    fn numbers(&self, width: u32, default: std::ops::Range<u32>, limit: u32) -> Result<Vec<u32>> {
        match &self.selector {
            None => Ok(default.collect()),
            Some((own, numbers)) if *own == width && numbers.iter().all(|&number| number < limit) => {
                Ok(numbers.clone())
            }
            Some(_) => Err(self.bad_selector()),
        }
    }
}

/// The types of the result and of both sources. A comparison's result is unsigned.
fn types(s: &Site) -> [DataType; 3] {
    match s.types[..] {
        [result, a, b] => [result, a, b],
        _ => [DataType::U32, s.types[0], s.types[1]],
    }
}

fn operate(s: &Site, a: Value, b: Value) -> Value {
    let amount = || if s.has("clamp") { s.min(b, 32, false) } else { s.and(b, 31) };
    match s.opcode().trim_end_matches(['2', '4']) {
        "vadd" => s.add(a, b),
        "vsub" => s.sub(a, b),
        "vabsdiff" => s.total(ABS, s.sub(a, b)),
        "vmin" => s.min(a, b, true),
        "vmax" => s.max(a, b, true),
        "vshl" => s.shl(a, amount()),
        "vshr" => s.ashr(a, amount()),
        "vavrg" => {
            let sum = s.add(a, b);
            s.ashr(s.add(sum, s.unsigned(s.sgt(sum, -1), s.ty(a))), 1)
        }
        _ => {
            let signed = DataType { class: crate::syntax::Class::Signed, ..DataType::U32 };
            s.unsigned(s.compare(comparison(s, signed), a, b), s.ty(a))
        }
    }
}

/// Replaces `width` bits of `base` from `position` on.
fn merge(b: &Builder, base: Value, part: Value, position: u32, width: u32) -> Value {
    let mask = Type::int(width).mask() << position;
    b.or(b.and(b.shl(b.unsigned(part, I32), position), mask), b.and(base, !mask))
}

fn scalar(s: &Site) -> Result<()> {
    let [to, a_type, b_type] = types(s);
    let wide = if s.opcode() == "vshl" { I128 } else { I64 };
    let destination = Part::new(s, 0)?;
    let (position, width) = destination.field()?;
    let mut result =
        operate(s, Part::new(s, 1)?.extended(s, a_type, wide)?, Part::new(s, 2)?.extended(s, b_type, wide)?);
    if s.has("sat") {
        result = s.clamp(result, width, to.is_signed());
    }
    let secondary = s.pick(&[("add", Reduction::Add), ("min", Reduction::SMin), ("max", Reduction::SMax)]);
    match (s.optional(3), secondary, width < 32) {
        (_, None, false) => destination.write(s, result),
        (Some(c), Some(op), false) => destination.write(s, s.reduce(op, result, s.resize(c, wide, to.is_signed()))),
        (Some(c), None, true) => destination.write(s, merge(s, c, result, position, width)),
        _ => Err(s.malformed("a fourth operand goes with a second operation or with a selector on the destination")),
    }
}

fn multiply_add(s: &Site) -> Result<()> {
    let [_, a_type, b_type] = types(s);
    let (a, b, c) = (Part::new(s, 1)?, Part::new(s, 2)?, Part::new(s, 3)?);
    let (negates_product, plus_one) = (a.is_negated != b.is_negated, s.has("po"));
    if c.selector.is_some() || u32::from(negates_product) + u32::from(c.is_negated) + u32::from(plus_one) > 1 {
        return Err(s.malformed("`vmad` negates its product, or negates its plain addend, or adds one"));
    }
    let is_signed = a_type.is_signed() || b_type.is_signed() || negates_product || c.is_negated;
    let product = s.mul(a.extended(s, a_type, I128)?, b.extended(s, b_type, I128)?);
    let addend = s.resize(c.read(s)?, I128, is_signed);
    let negated = |value, is_negated| if is_negated { s.neg(value) } else { value };
    let sum = s.add(s.add(negated(product, negates_product), negated(addend, c.is_negated)), u32::from(plus_one));
    let scaled = s.ashr(sum, s.pick(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0));
    s.give(0, s.unsigned(if s.has("sat") { s.clamp(scaled, 32, is_signed) } else { scaled }, I32));
    Ok(())
}

fn simd(s: &Site, width: u32) -> Result<()> {
    let [to, a_type, b_type] = types(s);
    let lanes = 32 / width;
    let (destination, a, b) = (Part::new(s, 0)?, Part::new(s, 1)?, Part::new(s, 2)?);
    let words = [a.read(s)?, b.read(s)?];
    let select = |part: &Part, first: u32, ty: DataType| {
        let numbers = part.numbers(width, first..first + lanes, 2 * lanes)?;
        let lane =
            |number: &u32| s.field(words[(number / lanes) as usize], number % lanes * width, width, ty.is_signed());
        if numbers.len() == lanes as usize {
            Ok(numbers.iter().map(lane).collect::<Vec<_>>())
        } else {
            Err(part.bad_selector())
        }
    };
    let (a, b) = (select(&a, 0, a_type)?, select(&b, lanes, b_type)?);
    let written = destination.numbers(width, 0..lanes, lanes)?;
    if !written.is_sorted_by(|low, high| low < high) {
        return Err(destination.bad_selector());
    }
    let result = written.into_iter().fold(s.source(3), |result, lane| {
        let value = operate(s, a[lane as usize], b[lane as usize]);
        let value = if s.has("sat") { s.clamp(value, width, to.is_signed()) } else { value };
        if s.has("add") { s.add(result, value) } else { merge(s, result, value, lane * width, width) }
    });
    destination.write(s, result)
}
