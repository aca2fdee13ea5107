//! Vector comparisons. Most are a few others with their sources exchanged or their result inverted.

use super::{Definition, Shape, fast, slow};
use crate::isa::Type;
use crate::machine::kernel::{Flag, Words};

pub fn define(name: &str) -> Option<Definition> {
    let (family, rest) = name.split_once('_')?;
    let (test, ty) = rest.split_once('_')?;
    match family {
        "cmp" => comparison(test, ty),
        "cmpx" => Some(comparison(test, ty)?.shaped(Shape::WritesExec)),
        _ => None,
    }
}

fn comparison(test: &str, ty: &str) -> Option<Definition> {
    let other = |test| comparison(test, ty);
    Some(match test {
        "class" => class(ty)?,
        "gt" => other("lt")?.reversed(),
        "ge" => other("le")?.reversed(),
        "t" => other("f")?.inverted(),
        "u" => other("o")?.inverted(),
        "ne" => other("eq")?.inverted(),
        "nge" | "nlg" | "ngt" | "nle" | "neq" | "nlt" => other(&test[1..])?.inverted(),
        "f" => slow!(|_a: u32, _b: u32| -> Flag { Flag(false) }).typed(Type::Mask, &other("eq")?.src),
        "le" if !ty.starts_with('f') => other("gt")?.inverted(),
        _ => basic(test, ty)?,
    })
}

fn basic(test: &str, ty: &str) -> Option<Definition> {
    macro_rules! float {
        ($t:ty) => {
            match test {
                "lt" => fast!(|a: $t, b: $t| -> Flag { Flag(a < b) }),
                "le" => fast!(|a: $t, b: $t| -> Flag { Flag(a <= b) }),
                "eq" => fast!(|a: $t, b: $t| -> Flag { Flag(a == b) }),
                "lg" => fast!(|a: $t, b: $t| -> Flag { Flag((a < b) | (a > b)) }),
                "o" => fast!(|a: $t, b: $t| -> Flag { Flag(!a.is_nan() & !b.is_nan()) }),
                _ => return None,
            }
        };
    }
    Some(match (test, ty) {
        (_, "f16") => basic(test, "f32")?.half(),
        (_, "f32") => float!(f32),
        (_, "f64") => float!(f64),
        ("eq", "i16" | "u16") => fast!(|a: u16, b: u16| -> Flag { Flag(a == b) }),
        ("eq", "i32" | "u32") => fast!(|a: u32, b: u32| -> Flag { Flag(a == b) }),
        ("eq", "u64") => fast!(|a: Words, b: Words| -> Flag { Flag((a.0 == b.0) & (a.1 == b.1)) }),
        ("eq", "i64") => basic("eq", "u64")?.typed(Type::Mask, &[Type::I64; 2]),
        ("lt", "i16") => fast!(|a: i16, b: i16| -> Flag { Flag(a < b) }),
        ("lt", "u16") => fast!(|a: u16, b: u16| -> Flag { Flag(a < b) }),
        ("lt", "i32") => fast!(|a: i32, b: i32| -> Flag { Flag(a < b) }),
        ("lt", "u32") => fast!(|a: u32, b: u32| -> Flag { Flag(a < b) }),
        ("lt", "i64") => fast!(|a: i64, b: i64| -> Flag { Flag(a < b) }),
        ("lt", "u64") => fast!(|a: Words, b: Words| -> Flag { Flag((a.1 < b.1) | (a.1 == b.1) & (a.0 < b.0)) }),
        _ => return None,
    })
}

/// Tests the bit of `classes` that stands for a float's class. `$bits` has its sign at the top.
macro_rules! in_class {
    ($bits:expr, $t:ty, $exponent_bits:literal, $classes:expr) => {{
        let smallest_normal: $t = 1 << (<$t>::BITS - 1 - $exponent_bits);
        let (magnitude, infinity) = ($bits & (<$t>::MAX >> 1), (<$t>::MAX >> 1) & !(smallest_normal - 1));
        let rank =
            u32::from(magnitude != 0) + u32::from(magnitude >= smallest_normal) + u32::from(magnitude == infinity);
        let number = if $bits == magnitude { 6 + rank } else { 5 - rank };
        let class = if magnitude > infinity { u32::from(magnitude & (smallest_normal >> 1) != 0) } else { number };
        Flag($classes >> class & 1 == 1)
    }};
}

fn class(ty: &str) -> Option<Definition> {
    let definition = match ty {
        "f16" => slow!(|a: u16, classes: u16| -> Flag { in_class!(a, u16, 5, classes) })
            .typed(Type::Mask, &[Type::F16, Type::B16]),
        "f32" => fast!(|a: f32, classes: u32| -> Flag { in_class!(a.to_bits(), u32, 8, classes) }),
        // Of the low word, it matters only whether it is zero.
        "f64" => fast!(|a: Words, classes: u32| -> Flag { in_class!(a.1 | a.0.min(1), u32, 11, classes) })
            .typed(Type::Mask, &[Type::F64, Type::B32]),
        _ => return None,
    };
    Some(definition.raw())
}
