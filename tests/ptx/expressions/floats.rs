//! The float instructions of expressions. The bits of a NaN are left open.

use half::f16;

use super::operations::{Table, Type, extend};

fn decode(bits: u64, width: u32) -> f64 {
    match width {
        16 => f16::from_bits(bits as u16).into(),
        32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// Rounds to nearest. f64 has more than twice the digits of the others, so a sum or product can be rounded twice.
pub fn encode(value: f64, width: u32) -> Option<u64> {
    // `half` may round to f32 first, so it gets a value that is rounded already.
    let last_place = 2f64.powi(((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(-14, 16) - 10);
    (!value.is_nan()).then(|| match width {
        16 => f16::from_f64((value / last_place).round_ties_even() * last_place).to_bits().into(),
        32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    })
}

type Arithmetic = fn([f64; 3], u32) -> f64;

/// With the number of operands. The manual orders -0 before +0.
const ARITHMETIC: [(&str, usize, Arithmetic); 8] = [
    ("add.rn", 2, |[a, b, _], _| a + b),
    ("sub.rn", 2, |[a, b, _], _| a - b),
    ("mul.rn", 2, |[a, b, _], _| a * b),
    ("fma.rn", 3, |[a, b, c], width| match width {
        32 => (a as f32).mul_add(b as f32, c as f32).into(),
        _ => a.mul_add(b, c),
    }),
    ("neg", 1, |[a, ..], _| -a),
    ("abs", 1, |[a, ..], _| a.abs()),
    ("min", 2, |[a, b, _], _| std::cmp::min_by(a, b, f64::total_cmp)),
    ("max", 2, |[a, b, _], _| std::cmp::max_by(a, b, f64::total_cmp)),
];

fn apply(arithmetic: Arithmetic, width: u32, [a, b, c, _]: [u64; 4]) -> Option<u64> {
    encode(arithmetic([a, b, c].map(|bits| decode(bits, width)), width), width)
}

impl Table {
    pub fn add_floats(&mut self, width: u32) {
        let (ty, bits) = (Type::Float(width), Type::Bits(width));
        for (opcode, count, arithmetic) in ARITHMETIC {
            let meaning = move |operands| apply(arithmetic, width, operands);
            self.partial(format!("{opcode}.f{width}"), ty, &vec![ty; count], meaning);
        }
        self.add(format!("selp.b{width}"), ty, &[ty, ty, Type::Predicate], |[a, b, c, _]| if c == 1 { a } else { b });
        self.partial(format!("mov.b{width}"), ty, &[bits], move |[a, ..]| encode(decode(a, width), width));
        let is_less = move |[a, b, ..]: [u64; 4]| (decode(a, width) < decode(b, width)).into();
        self.add(format!("setp.lt.f{width}"), Type::Predicate, &[ty, ty], is_less);
        for (source, is_signed) in [("u32", false), ("s32", true)] {
            let convert = move |[a, ..]: [u64; 4]| encode(extend(a, 32, is_signed) as f64, width);
            self.partial(format!("cvt.rn.f{width}.{source}"), ty, &[Type::Bits(32)], convert);
        }
        for from in [16, 32, 64].into_iter().filter(|&from| from != width) {
            let rounding = if from > width { ".rn" } else { "" };
            let convert = move |[a, ..]: [u64; 4]| encode(decode(a, from), width);
            self.partial(format!("cvt{rounding}.f{width}.f{from}"), ty, &[Type::Float(from)], convert);
        }
    }

    pub fn add_half_pairs(&mut self) {
        let (pair, half) = (Type::HalfPair, Type::Float(16));
        for (opcode, count, arithmetic) in ARITHMETIC {
            self.partial(format!("{opcode}.f16x2"), pair, &vec![pair; count], move |operands| {
                Some(apply(arithmetic, 16, operands)? | apply(arithmetic, 16, operands.map(|bits| bits >> 16))? << 16)
            });
        }
        self.add("mov.b32 %d, {%a, %b}", pair, &[half, half], |[a, b, ..]| a | b << 16);
        self.add("mov.b32 {%t16, %d}, %a", half, &[pair], |[a, ..]| a >> 16);
    }
}
