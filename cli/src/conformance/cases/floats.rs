//! Floating-point arithmetic: bit for bit against the host's, and approximations within the manual's bounds.

use std::f64::consts::TAU;

use anyhow::Result;
use half::{bf16, f16};

use crate::conformance::kit::rounding::{Arithmetic, Fused, ROUNDINGS, to_odd};
use crate::conformance::kit::{Near, Sweep};

pub fn rounding<T: Arithmetic>() -> Result<()> {
    let (mut sweep, fused, bits) = (Sweep::default(), Fused::detect()?, T::BITS);
    for (name, mode) in ROUNDINGS {
        sweep
            .binary(&format!("add.{name}.f{bits}"), move |a: T, b| a.sum(b, mode))
            .binary(&format!("mul.{name}.f{bits}"), move |a: T, b| a.product(b, mode))
            .binary(&format!("div.{name}.f{bits}"), move |a: T, b| a.quotient(b, mode))
            .unary(&format!("sqrt.{name}.f{bits}"), move |a: T| a.root(mode))
            .ternary(&format!("fma.{name}.f{bits} %d, %a, %b, %c;"), move |a: T, b, c| a.fused(b, c, mode, fused));
    }
    sweep.run()
}

fn flush(number: f32) -> f32 {
    if number.is_subnormal() { 0_f32.copysign(number) } else { number }
}

/// The manual does not say whether a result that rounds up to the least normal number is flushed.
fn flush_result(number: f32) -> Option<f32> {
    (number.abs() != f32::MIN_POSITIVE).then(|| flush(number))
}

/// A kernel that flushes everywhere leaves that to the GPU's mode. One that mixes both kinds cannot.
pub fn flushing(is_mixed: bool) -> Result<()> {
    let mut sweep = Sweep::default();
    sweep
        .binary("add.rn.ftz.f32", |a, b| flush_result(flush(a) + flush(b)))
        .binary("mul.rn.ftz.f32", |a, b| flush_result(flush(a) * flush(b)))
        .binary("div.rn.ftz.f32", |a, b| flush_result(flush(a) / flush(b)))
        .unary("sqrt.rn.ftz.f32", |a| flush(a).sqrt())
        .unary("neg.ftz.f32", |a| -flush(a))
        .binary("set.eq.ftz.u32.f32", |a, b| -i32::from(flush(a) == flush(b)))
        .ternary("fma.rn.ftz.f32 %d, %a, %b, %c;", |a, b, c| flush_result(flush(a).mul_add(flush(b), flush(c))))
        .binary("mul.rn.f64", |a: f64, b: f64| a * b);
    if is_mixed {
        sweep.binary("add.rn.f32", |a: f32, b: f32| a + b).binary("mul.rn.f32", |a: f32, b: f32| a * b);
    }
    sweep.run()
}

pub fn comparisons() -> Result<()> {
    let mut sweep = Sweep::default();
    macro_rules! forms {
        ($($type:ident),*) => {$(
            let name = |instruction: &str| format!("{instruction}.{}", stringify!($type));
            // A NaN loses to a number, and -0 is less than +0.
            let pick = |a: $type, b: $type, wanted| if b.is_nan() || !a.is_nan() && a.total_cmp(&b) == wanted { a } else { b };
            sweep
                .binary(&name("min"), move |a, b| pick(a, b, std::cmp::Ordering::Less))
                .binary(&name("max"), move |a, b| pick(a, b, std::cmp::Ordering::Greater))
                .unary(&name("abs"), $type::abs)
                .binary(&name("copysign"), |a, b: $type| b.copysign(a))
                .binary(&name("set.lt.u32"), |a: $type, b: $type| -i32::from(a < b))
                .binary(&name("set.ne.u32"), |a: $type, b: $type| -i32::from(a.partial_cmp(&b).is_some_and(|order| order.is_ne())))
                .binary(&name("set.geu.u32"), |a: $type, b: $type| i32::from(a < b) - 1)
                .binary(&name("set.nan.u32"), |a: $type, b: $type| -i32::from(a.is_nan() || b.is_nan()));
        )*};
    }
    forms!(f32, f64);
    sweep.run()
}

pub fn halves() -> Result<()> {
    let (mut sweep, fused) = (Sweep::default(), Fused::detect()?);
    macro_rules! forms {
        ($($type:ident),*) => {$(
            let name = stringify!($type);
            let fma = move |a: $type, b: $type, c: $type| {
                $type::from_f32(to_odd(|mode| a.to_f32().fused(b.to_f32(), c.to_f32(), mode, fused)))
            };
            let in_upper_half = format!(
                "mov.b32 %r0, {{%c, %a}}; mov.b32 %r1, {{%a, %b}}; mov.b32 %r2, {{%b, %c}};
                 fma.rn.{name}x2 %r3, %r0, %r1, %r2; mov.b32 {{%h0, %d}}, %r3;"
            );
            sweep
                .ternary(&format!("fma.rn.{name} %d, %a, %b, %c;"), fma)
                .ternary(&in_upper_half, fma)
                .unary(&format!("neg.{name}"), |a: $type| -a);
        )*};
    }
    forms!(f16, bf16);
    sweep
        .binary("add.rn.f16", |a: f16, b: f16| f16::from_f32(to_odd(|mode| a.to_f32().sum(b.to_f32(), mode))))
        .binary("mul.rn.f16", |a: f16, b: f16| f16::from_f32(a.to_f32() * b.to_f32()))
        .binary("set.lt.u32.f16", |a: f16, b: f16| -i32::from(a < b))
        .run()
}

/// The bounds are those of the PTX manual's notes on each instruction.
pub fn approximations() -> Result<()> {
    let is_normal = |exact: f64| (exact as f32).is_normal();
    let relative =
        move |exact: f64, log2: f64| is_normal(exact).then(|| Near { exact, tolerance: exact.abs() * log2.exp2() });
    let ulps = move |exact: f64, count: f64| {
        let rounded = (exact as f32).abs();
        let ulp = f64::from(rounded.next_up()) - f64::from(rounded);
        is_normal(exact).then(|| Near { exact: f64::from(exact as f32), tolerance: count * ulp })
    };
    let periodic = |a: f32, function: fn(f64) -> f64| {
        (f64::from(a).abs() <= TAU).then(|| Near { exact: function(a.into()), tolerance: (-20.5_f64).exp2() })
    };
    let wide = |number: f32| f64::from(number);
    Sweep::default()
        .unary("rcp.approx.f32", move |a| ulps(wide(a).recip(), 1.0))
        .unary("sqrt.approx.f32", move |a| relative(wide(a).sqrt(), -23.0))
        .unary("rsqrt.approx.f32", move |a| relative(wide(a).sqrt().recip(), -22.9))
        .unary("ex2.approx.f32", move |a| ulps(wide(a).exp2(), 2.0))
        .unary("tanh.approx.f32", move |a| relative(wide(a).tanh(), -11.0))
        .unary("sin.approx.f32", move |a| periodic(a, f64::sin))
        .unary("cos.approx.f32", move |a| periodic(a, f64::cos))
        .unary("lg2.approx.f32", move |a| {
            let exact = wide(a).log2();
            exact.is_finite().then(|| Near { exact, tolerance: exact.abs().max(1.0) * (-22_f64).exp2() })
        })
        .binary("div.full.f32", move |a, b| ulps(wide(a) / wide(b), 2.0))
        .binary("div.approx.f32", move |a, b: f32| {
            ulps(wide(a) / wide(b), 2.0).filter(|_| b.is_normal() && b.abs() <= 126_f32.exp2())
        })
        .run()
}
