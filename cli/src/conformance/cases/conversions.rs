//! `cvt`, in every rounding.

use anyhow::Result;
use half::{bf16, f16};

use crate::conformance::kit::Sweep;
use crate::conformance::kit::numbers::Number;
use crate::conformance::kit::rounding::{ROUNDINGS, Rounding};

pub fn to_integers() -> Result<()> {
    let mut sweep = Sweep::default();
    macro_rules! forms {
        ($from:ident to $($to:ty: $name:literal),*) => {$(
            for (rounding, mode) in ROUNDINGS {
                sweep.unary(&format!("cvt.{rounding}i.{}.{}", $name, stringify!($from)), move |a: $from| {
                    // Rust's conversion saturates as PTX's does. A NaN gives the top bit if either type has 64.
                    let gives_top_bit = a.is_nan() && (size_of::<$from>() == 8 || size_of::<$to>() == 8);
                    if gives_top_bit { 1 << (<$to>::BITS - 1) } else { mode.to_integer(a.into()) as $to }
                });
            }
        )*};
    }
    forms!(f16 to i32: "s32");
    forms!(f32 to i16: "s16", u32: "u32", i32: "s32", u64: "u64", i64: "s64");
    forms!(f64 to u32: "u32", i32: "s32", u64: "u64", i64: "s64");
    sweep.run()
}

pub fn from_integers() -> Result<()> {
    let mut sweep = Sweep::default();
    macro_rules! forms {
        ($to:ident from $($from:ty: $name:literal),*) => {$(
            for (rounding, mode) in ROUNDINGS {
                sweep.unary(&format!("cvt.{rounding}.{}.{}", stringify!($to), $name), move |a: $from| {
                    mode.correct(a as $to, Some((a as $to as i128).cmp(&a.into())))
                });
            }
        )*};
    }
    forms!(f32 from u32: "u32", i32: "s32", u64: "u64", i64: "s64");
    forms!(f64 from u64: "u64", i64: "s64");
    sweep
        .unary("cvt.rn.f64.s32", |a: i32| f64::from(a))
        .unary("cvt.s64.s16", |a: i16| i64::from(a))
        .unary("cvt.u16.u64", |a: u64| a as u16)
        .unary("cvt.sat.s16.s32", |a: i32| a.clamp(i16::MIN.into(), i16::MAX.into()) as i16)
        .unary("cvt.sat.u32.s64", |a: i64| a.clamp(0, u32::MAX.into()) as u32)
        .run()
}

fn narrowed<T: Number + Into<f64>>(exact: f64, nearest: T, mode: Rounding) -> T {
    mode.correct(nearest, nearest.into().partial_cmp(&exact))
}

pub fn between_floats() -> Result<()> {
    let mut sweep = Sweep::default();
    for (name, mode) in ROUNDINGS {
        sweep
            .unary(&format!("cvt.{name}.f32.f64"), move |a: f64| narrowed(a, a as f32, mode))
            .unary(&format!("cvt.{name}.f16.f32"), move |a: f32| narrowed(a.into(), f16::from_f32(a), mode))
            .unary(&format!("cvt.{name}i.f32.f32"), move |a: f32| mode.to_integer(a.into()) as f32)
            .unary(&format!("cvt.{name}i.f64.f64"), move |a| mode.to_integer(a));
    }
    sweep
        .unary("cvt.rn.bf16.f32", bf16::from_f32)
        .unary("cvt.rz.bf16.f32", |a: f32| narrowed(a.into(), bf16::from_f32(a), Rounding::Zero))
        .unary("cvt.f32.f16", f16::to_f32)
        .unary("cvt.f32.bf16", bf16::to_f32)
        .unary("cvt.f64.f32", |a: f32| f64::from(a))
        .ternary("cvt.rn.f16x2.f32 %r0, %a, %b; mov.b32 {%h0, %d}, %r0;", |a, _: f32, _: u32| f16::from_f32(a))
        .run()
}
