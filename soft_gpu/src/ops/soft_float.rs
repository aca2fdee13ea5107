//! Exact arithmetic with one rounding in any mode: what the host's FPU is not asked to do.

#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: i32,
    max_exponent: i32,
}

pub const HALF: Format = Format { fraction_bits: 10, max_exponent: 15 };
pub const SINGLE: Format = Format { fraction_bits: 23, max_exponent: 127 };
pub const DOUBLE: Format = Format { fraction_bits: 52, max_exponent: 1023 };

/// Rounding modes, as MODE numbers them.
pub const NEAREST: u32 = 0;
pub const UP: u32 = 1;
pub const DOWN: u32 = 2;
pub const TOWARD_ZERO: u32 = 3;

/// `significand * 2^exponent`, with bit 125 of a non-zero significand set.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    fn new(negative: bool, significand: u128, exponent: i32) -> Exact {
        if significand == 0 {
            return Exact { negative, significand, exponent: i32::MIN / 2 };
        }
        let shift = significand.leading_zeros() as i32 - 2;
        let significand = if shift < 0 { shift_sticky(significand, -shift) } else { significand << shift };
        Exact { negative, significand, exponent: exponent - shift }
    }

    fn product(a: f64, b: f64) -> Exact {
        let parts = |value: f64| {
            let (biased, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
            (u128::from(fraction | u64::from(biased != 0) << 52), biased.max(1) - 1075)
        };
        let (x, y) = (parts(a), parts(b));
        Exact::new(a.is_sign_negative() != b.is_sign_negative(), x.0 * y.0, x.1 + y.1)
    }

    fn plus(self, other: Exact, mode: u32) -> Exact {
        let larger = (self.exponent, self.significand) >= (other.exponent, other.significand);
        let (big, small) = if larger { (self, other) } else { (other, self) };
        let aligned = shift_sticky(small.significand, big.exponent - small.exponent);
        if big.negative == small.negative {
            return Exact::new(big.negative, big.significand + aligned, big.exponent);
        }
        let negative = if big.significand == aligned { mode == DOWN } else { big.negative };
        Exact::new(negative, big.significand - aligned, big.exponent)
    }

    /// The nearest value of `format` in the direction of `mode`. An f64 holds it exactly.
    fn round(self, scale: i32, format: Format, mode: u32) -> f64 {
        let sign = if self.negative { -1.0 } else { 1.0 };
        let exponent = self.exponent + scale.clamp(-5000, 5000);
        let unit = (exponent + 125).max(1 - format.max_exponent) - format.fraction_bits;
        let guarded = shift_sticky(self.significand, unit - exponent - 2) as u64;
        let away = mode == if self.negative { DOWN } else { UP };
        let increment = if mode == NEAREST { 1 + (guarded >> 2 & 1) } else { 3 * u64::from(away) };
        let units = (guarded + increment) >> 2;
        if units != 0 && unit + units.ilog2() as i32 > format.max_exponent {
            let largest = (2.0 - power_of_two(-format.fraction_bits)) * power_of_two(format.max_exponent);
            return sign * if mode == NEAREST || away { f64::INFINITY } else { largest };
        }
        sign * units as f64 * power_of_two(unit / 2) * power_of_two(unit - unit / 2)
    }
}

/// Shifts right, and sets the lowest bit if any bit is lost.
fn shift_sticky(value: u128, count: i32) -> u128 {
    let kept = value.checked_shr(count as u32).unwrap_or(0);
    kept | u128::from(kept.checked_shl(count as u32).unwrap_or(0) != value)
}

/// For exponents of normal numbers.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `(a * b + c) * 2^scale`. Only the lowest two bits of `mode` count, here and below.
pub fn fma(a: f64, b: f64, c: f64, scale: i32, format: Format, mode: u32) -> f64 {
    if !(a.is_finite() && b.is_finite() && c.is_finite()) {
        return a.mul_add(b, c);
    }
    Exact::product(a, b).plus(Exact::product(c, 1.0), mode & 3).round(scale, format, mode & 3)
}

/// `a * b * 2^scale`.
pub fn mul(a: f64, b: f64, scale: i32, format: Format, mode: u32) -> f64 {
    if a.is_finite() && b.is_finite() { Exact::product(a, b).round(scale, format, mode & 3) } else { a * b }
}

pub fn round(value: f64, format: Format, mode: u32) -> f64 {
    mul(value, 1.0, 0, format, mode)
}

/// Keeps a signalling NaN signalling.
#[inline(always)]
pub fn half_to_single(bits: u32) -> f32 {
    let magnitude = (bits & 0x7fff) << 13;
    let subnormal = (f32::from_bits(magnitude + (113 << 23)) - f32::from_bits(113 << 23)).to_bits();
    let rebiased = magnitude + if magnitude >= 31 << 23 { 224 << 23 } else { 112 << 23 };
    f32::from_bits((bits & 0x8000) << 16 | if magnitude < 1 << 23 { subnormal } else { rebiased })
}

/// Rounds to nearest.
#[inline(always)]
pub fn single_to_half(value: f32) -> u32 {
    let magnitude = value.to_bits() & 0x7fff_ffff;
    // Adding one half leaves a subnormal's rounded bits at the bottom.
    let subnormal = (f32::from_bits(magnitude) + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (magnitude.wrapping_sub(112 << 23).wrapping_add(0xfff + (magnitude >> 13 & 1)) >> 13).min(0x7c00);
    let number = if magnitude < 113 << 23 { subnormal } else { normal };
    value.to_bits() >> 16 & 0x8000 | if magnitude > 0x7f80_0000 { 0x7e00 | magnitude >> 13 & 0x3ff } else { number }
}

#[inline(always)]
pub fn bf16_to_single(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// Rounds to nearest.
#[inline(always)]
pub fn single_to_bf16(value: f32) -> u32 {
    let bits = value.to_bits();
    if value.is_nan() { bits >> 16 | 0x40 } else { (bits + 0x7fff + (bits >> 16 & 1)) >> 16 }
}
