//! The types of operands, and the values worth trying in each.

use std::fmt::Debug;

use half::{bf16, f16};

use super::value;

pub trait Number: Copy + Debug + 'static {
    const BITS: u32;
    /// The stored bits of a float's significand. An integer has none.
    const FRACTION_BITS: u32 = 0;

    fn from_raw(raw: u64) -> Self;
    fn raw(self) -> u64;

    fn is_nan(self) -> bool {
        false
    }

    fn has_sign(self) -> bool {
        self.raw() >> (Self::BITS - 1) == 1
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const BITS: u32 = <$type>::BITS;

            fn from_raw(raw: u64) -> Self {
                raw as Self
            }

            fn raw(self) -> u64 {
                self as u64 & u64::MAX >> (64 - Self::BITS)
            }
        }
    )*};
}
integers!(u16, i16, u32, i32, u64, i64);

macro_rules! floats {
    ($($type:ty: $raw:ty),*) => {$(
        impl Number for $type {
            const BITS: u32 = <$raw>::BITS;
            const FRACTION_BITS: u32 = <$type>::MANTISSA_DIGITS - 1;

            fn from_raw(raw: u64) -> Self {
                Self::from_bits(raw as $raw)
            }

            fn raw(self) -> u64 {
                self.to_bits().into()
            }

            fn is_nan(self) -> bool {
                <$type>::is_nan(self)
            }
        }
    )*};
}
floats!(f16: u16, bf16: u16, f32: u32, f64: u64);

/// The ends of ranges, and their neighbours.
pub fn edges<T: Number>() -> Vec<T> {
    let sign = 1_u64 << (T::BITS - 1);
    if T::FRACTION_BITS == 0 {
        let middle = 1 << (T::BITS / 2);
        let magnitudes = [1, 2, 7, 16, 31, 32, 33, 63, 64, 255, middle - 1, middle, (1 << 24) + 1, sign - 1];
        let both_signs = magnitudes.into_iter().flat_map(|raw| [raw, raw.wrapping_neg()]);
        return both_signs.chain([0, sign]).map(T::from_raw).collect();
    }
    let binade = 1 << T::FRACTION_BITS;
    let (infinity, one) = (sign - binade, sign / 2 - binade);
    let subnormal = [0, 1, binade - 1];
    let ordinary = [binade, one - binade, one - 1, one, one + 1, one + binade / 2, one + binade + binade / 4];
    let large = [one + u64::from(T::FRACTION_BITS) * binade + 1, infinity - 1, infinity, sign - 1];
    let magnitudes = subnormal.into_iter().chain(ordinary).chain(large);
    magnitudes.flat_map(|raw| [raw, raw | sign]).map(T::from_raw).collect()
}

/// Integers have any length. Most floats are of similar sizes and end in zeros, so that results fall on ties.
pub fn random<T: Number>(seed: u32) -> T {
    let [high, low, choice] = [0, 1, 2].map(|part| u64::from(value(value(3 * seed + part))));
    let (bits, amount) = (high << 32 | low, (choice >> 8) as u32);
    T::from_raw(match (choice % 4, T::FRACTION_BITS) {
        (0, _) => bits,
        (_, 0) => (bits.cast_signed() >> (64 - T::BITS + amount % T::BITS)).cast_unsigned(),
        (spread, fraction_bits) => {
            let (sign, binade) = (1 << (T::BITS - 1), 1 << fraction_bits);
            let bias = sign / 2 / binade - 1;
            let reach = bias.min(1 << (2 * spread));
            let exponent = bias - reach + (choice >> 20) % (2 * reach + 1);
            let fraction = (bits << (amount % fraction_bits)) % binade;
            (bits & sign) | (exponent * binade + fraction)
        }
    })
}
