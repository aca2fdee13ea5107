//! Integer instructions, against Rust's operators.

use anyhow::Result;

use crate::conformance::kit::Sweep;

pub fn arithmetic() -> Result<()> {
    let mut sweep = Sweep::default();
    macro_rules! forms {
        ($($type:ty: $name:literal),*) => {$(
            sweep
                .binary(concat!("add.", $name), <$type>::wrapping_add)
                .binary(concat!("sub.", $name), <$type>::wrapping_sub)
                .binary(concat!("mul.lo.", $name), <$type>::wrapping_mul)
                .binary(concat!("mul.hi.", $name), |a: $type, b: $type| {
                    ((a as i128).wrapping_mul(b as i128) >> <$type>::BITS) as $type
                })
                .binary(concat!("div.", $name), <$type>::checked_div)
                .binary(concat!("rem.", $name), <$type>::checked_rem)
                .binary(concat!("min.", $name), <$type>::min)
                .binary(concat!("max.", $name), <$type>::max)
                .binary(concat!("set.lt.u32.", $name), |a: $type, b: $type| -i32::from(a < b));
        )*};
    }
    forms!(u16: "u16", i16: "s16", u32: "u32", i32: "s32", u64: "u64", i64: "s64");
    sweep.run()
}

pub fn wide_and_carries() -> Result<()> {
    let in_halves = |low: &str, high: &str| {
        format!(
            "mov.b64 {{%r0, %r1}}, %a; mov.b64 {{%r2, %r3}}, %b;
             {low} %r4, %r0, %r2; {high} %r5, %r1, %r3; mov.b64 %d, {{%r4, %r5}};"
        )
    };
    let bytes = |word: u32| word.to_le_bytes().into_iter();
    Sweep::default()
        .binary("mul.wide.u32", |a: u32, b: u32| u64::from(a) * u64::from(b))
        .binary("mul.wide.s16", |a: i16, b: i16| i32::from(a) * i32::from(b))
        .binary("mul24.lo.s32", |a: i32, b: i32| (a << 8 >> 8).wrapping_mul(b << 8 >> 8))
        .binary("add.sat.s32", i32::saturating_add)
        .binary("sub.sat.s32", i32::saturating_sub)
        .unary("abs.s32", i32::wrapping_abs)
        .unary("neg.s64", i64::wrapping_neg)
        .ternary("mad.wide.s32 %d, %a, %b, %c;", |a: i32, b: i32, c: i64| c.wrapping_add(i64::from(a) * i64::from(b)))
        .ternary("mad.lo.u64 %d, %a, %b, %c;", |a: u64, b: u64, c: u64| a.wrapping_mul(b).wrapping_add(c))
        .ternary("sad.s32 %d, %a, %b, %c;", |a: i32, b: i32, c: u32| a.abs_diff(b).wrapping_add(c))
        .ternary("dp4a.u32.u32 %d, %a, %b, %c;", move |a: u32, b: u32, c: u32| {
            bytes(a).zip(bytes(b)).fold(c, |sum, (a, b)| sum.wrapping_add(u32::from(a) * u32::from(b)))
        })
        .ternary("dp4a.s32.u32 %d, %a, %b, %c;", move |a: u32, b: u32, c: i32| {
            bytes(a).zip(bytes(b)).fold(c, |sum, (a, b)| sum.wrapping_add(i32::from(a as i8) * i32::from(b)))
        })
        .ternary("dp4a.s32.s32 %d, %a, %b, %c;", move |a: u32, b: u32, c: i32| {
            bytes(a).zip(bytes(b)).fold(c, |sum, (a, b)| sum.wrapping_add(i32::from(a as i8) * i32::from(b as i8)))
        })
        .ternary(&in_halves("add.cc.u32", "addc.u32"), |a: u64, b: u64, _: u32| a.wrapping_add(b))
        .ternary(&in_halves("sub.cc.u32", "subc.u32"), |a: u64, b: u64, _: u32| a.wrapping_sub(b))
        .ternary(
            "mov.b64 {%r0, %r1}, %c; mad.lo.cc.u32 %r0, %a, %b, %r0; madc.hi.u32 %r1, %a, %b, %r1; mov.b64 %d, {%r0, %r1};",
            |a: u32, b: u32, c: u64| c.wrapping_add(u64::from(a) * u64::from(b)),
        )
        .run()
}

pub fn bits() -> Result<()> {
    let joined = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    Sweep::default()
        .binary("shl.b32", u32::unbounded_shl)
        .binary("shl.b64", u64::unbounded_shl)
        .binary("shr.u16", u16::unbounded_shr)
        .binary("shr.u32", u32::unbounded_shr)
        .binary("shr.s32", i32::unbounded_shr)
        .binary("shr.u64", u64::unbounded_shr)
        .binary("shr.s64", i64::unbounded_shr)
        .binary("or.b64", |a: u64, b: u64| a | b)
        .unary("popc.b32", u32::count_ones)
        .unary("popc.b64", u64::count_ones)
        .unary("clz.b32", u32::leading_zeros)
        .unary("clz.b64", u64::leading_zeros)
        .unary("brev.b32", u32::reverse_bits)
        .unary("brev.b64", u64::reverse_bits)
        .unary("bfind.u32", |a: u32| a.checked_ilog2().unwrap_or(u32::MAX))
        .unary("bfind.s64", |a: i64| (a ^ a >> 63).checked_ilog2().unwrap_or(u32::MAX))
        .ternary("lop3.b32 %d, %a, %b, %c, 0xe8;", |a: u32, b: u32, c: u32| a & b | a & c | b & c)
        .ternary("shf.l.wrap.b32 %d, %a, %b, %c;", move |a, b, c: u32| (joined(a, b) << (c % 32) >> 32) as u32)
        .ternary("shf.r.clamp.b32 %d, %a, %b, %c;", move |a, b, c: u32| (joined(a, b) >> c.min(32)) as u32)
        .ternary("and.b32 %b, %b, 63; and.b32 %c, %c, 63; bfe.u32 %d, %a, %b, %c;", |a: u32, b: u32, c: u32| {
            a.unbounded_shr(b % 64) & !u32::MAX.unbounded_shl(c % 64)
        })
        .ternary("and.b32 %c, %c, 31; bfi.b32 %d, %a, %b, %c, 11;", |a: u32, b: u32, c: u32| {
            b & !(0x7ff << (c % 32)) | (a & 0x7ff) << (c % 32)
        })
        .ternary("prmt.b32 %d, %a, %b, %c;", move |a, b, c: u32| {
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
                let byte = joined(a, b).to_le_bytes()[(c >> shift & 7) as usize];
                if c >> shift & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
            }))
        })
        .run()
}
