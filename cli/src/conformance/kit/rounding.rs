//! IEEE 754's directed roundings, on the host's own floating-point unit.

use std::arch::asm;
use std::cmp::Ordering;

use anyhow::{Result, ensure};

use super::numbers::Number;

/// With the numbers that they have in the x86 register MXCSR.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

/// With their names in PTX.
pub const ROUNDINGS: [(&str, Rounding); 4] =
    [("rn", Rounding::Nearest), ("rm", Rounding::Down), ("rp", Rounding::Up), ("rz", Rounding::Zero)];

/// Proves that the host has a fused multiply-add.
#[derive(Clone, Copy)]
pub struct Fused(());

impl Fused {
    pub fn detect() -> Result<Self> {
        ensure!(is_x86_feature_detected!("fma"), "this CPU has no FMA instruction to compare the GPU's with");
        Ok(Self(()))
    }
}

pub trait Arithmetic: Number {
    fn sum(self, other: Self, rounding: Rounding) -> Self;
    fn product(self, other: Self, rounding: Rounding) -> Self;
    fn quotient(self, other: Self, rounding: Rounding) -> Self;
    fn root(self, rounding: Rounding) -> Self;
    fn fused(self, factor: Self, addend: Self, rounding: Rounding, _: Fused) -> Self;
}

/// One instruction on `xmm0`, `xmm1` and `xmm2`, which leaves its result in the first.
macro_rules! on_fpu {
    ($rounding:expr, $instruction:expr, $a:expr, $b:expr, $c:expr) => {{
        const EXCEPTIONS_MASKED: u32 = 0x1f80;
        let (wanted, mut saved, mut result) = (EXCEPTIONS_MASKED | ($rounding as u32) << 13, 0_u32, $a);
        // SAFETY: only locals are touched, and MXCSR is put back before any compiled code runs. Every x86-64 CPU has
        // these instructions but FMA, which takes a proof.
        unsafe {
            asm!(
                "stmxcsr [{saved}]", "ldmxcsr [{wanted}]", $instruction, "ldmxcsr [{saved}]",
                saved = in(reg) &raw mut saved, wanted = in(reg) &raw const wanted,
                inout("xmm0") result, in("xmm1") $b, in("xmm2") $c,
            );
        }
        result
    }};
}

macro_rules! arithmetic {
    ($($type:ty: $suffix:literal),*) => {$(
        impl Arithmetic for $type {
            fn sum(self, other: Self, rounding: Rounding) -> Self {
                on_fpu!(rounding, concat!("add", $suffix, " xmm0, xmm1"), self, other, other)
            }

            fn product(self, other: Self, rounding: Rounding) -> Self {
                on_fpu!(rounding, concat!("mul", $suffix, " xmm0, xmm1"), self, other, other)
            }

            fn quotient(self, other: Self, rounding: Rounding) -> Self {
                on_fpu!(rounding, concat!("div", $suffix, " xmm0, xmm1"), self, other, other)
            }

            fn root(self, rounding: Rounding) -> Self {
                on_fpu!(rounding, concat!("sqrt", $suffix, " xmm0, xmm1"), self, self, self)
            }

            fn fused(self, factor: Self, addend: Self, rounding: Rounding, _: Fused) -> Self {
                on_fpu!(rounding, concat!("vfmadd213", $suffix, " xmm0, xmm1, xmm2"), self, factor, addend)
            }
        }
    )*};
}
arithmetic!(f32: "ss", f64: "sd");

impl Rounding {
    /// Corrects the `nearest` float, given how it compares with the exact number.
    pub fn correct<T: Number>(self, nearest: T, against_exact: Option<Ordering>) -> T {
        let magnitude = against_exact.map(|order| if nearest.has_sign() { order.reverse() } else { order });
        let goes_outward = self == if nearest.has_sign() { Self::Down } else { Self::Up };
        match magnitude {
            Some(Ordering::Less) if goes_outward => T::from_raw(nearest.raw() + 1),
            Some(Ordering::Greater) if !goes_outward && self != Self::Nearest => T::from_raw(nearest.raw() - 1),
            _ => nearest,
        }
    }

    pub fn to_integer(self, number: f64) -> f64 {
        match self {
            Self::Nearest => number.round_ties_even(),
            Self::Down => number.floor(),
            Self::Up => number.ceil(),
            Self::Zero => number.trunc(),
        }
    }
}

/// An inexact result gets an odd last bit, so that rounding it again to a narrower type is as good as rounding once.
pub fn to_odd(operation: impl Fn(Rounding) -> f32) -> f32 {
    if operation(Rounding::Down) == operation(Rounding::Up) {
        operation(Rounding::Nearest)
    } else {
        f32::from_bits(operation(Rounding::Zero).to_bits() | 1)
    }
}
