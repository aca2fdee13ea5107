//! The instructions that expressions are made of, each with its meaning on the host, from the PTX manual.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    Bits(u32),
    Float(u32),
    /// Two f16 in 32 bits.
    HalfPair,
    /// 32 bits that hold a shift's count or a field's bound.
    Count,
    /// 32 bits that hold a selector of `prmt`.
    Selector,
}

impl Type {
    pub fn width(self) -> u32 {
        match self {
            Self::Predicate => 1,
            Self::Bits(width) | Self::Float(width) => width,
            Self::HalfPair | Self::Count | Self::Selector => 32,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width())
    }
}

/// Operands are zero-extended. `None` is a result that the manual leaves open.
type Meaning = Box<dyn Fn([u64; 4]) -> Option<u64> + Send + Sync>;

pub struct Operation {
    /// PTX with `%d` for the result, `%a %b %c %e` for the operands, and `%t` with a width for a temporary.
    pub text: String,
    pub result: Type,
    pub operands: Vec<Type>,
    pub meaning: Meaning,
}

pub const OPERAND_NAMES: [&str; 4] = ["%a", "%b", "%c", "%e"];

#[derive(Default)]
pub struct Table(pub Vec<Operation>);

pub static OPERATIONS: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    for width in [16, 32, 64] {
        table.add_bitwise(width);
        table.add_arithmetic(width, false);
        table.add_arithmetic(width, true);
        table.add_floats(width);
    }
    table.add_byte_moves();
    table.add_half_pairs();
    table
});

/// The low `width` bits as a number.
pub fn extend(bits: u64, width: u32, is_signed: bool) -> i128 {
    let top = i128::from(bits) << (127 - width) << 1;
    if is_signed { top >> (128 - width) } else { (top as u128 >> (128 - width)) as i128 }
}

impl Table {
    /// The first whose text starts with this instruction.
    pub fn named(&self, name: &str) -> &Operation {
        let found = self.0.iter().find(|operation| operation.text.split(' ').next() == Some(name));
        found.unwrap_or_else(|| panic!("there is no operation `{name}`"))
    }

    /// A bare instruction gets its operands in order.
    pub fn partial(
        &mut self,
        text: impl Into<String>,
        result: Type,
        operands: &[Type],
        meaning: impl Fn([u64; 4]) -> Option<u64> + Send + Sync + 'static,
    ) {
        let mut text = text.into();
        if !text.contains(' ') {
            text += &format!(" %d, {}", OPERAND_NAMES[..operands.len()].join(", "));
        }
        self.0.push(Operation { text, result, operands: operands.to_vec(), meaning: Box::new(meaning) });
    }

    pub fn add(
        &mut self,
        text: impl Into<String>,
        result: Type,
        operands: &[Type],
        meaning: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) {
        self.partial(text, result, operands, move |operands| Some(meaning(operands)));
    }

    fn add_bitwise(&mut self, width: u32) {
        let (ty, word, count) = (Type::Bits(width), Type::Bits(32), Type::Count);
        let shifted = |bits: u64, by: u64| if by < 64 { bits << by } else { 0 };
        self.add(format!("and.b{width}"), ty, &[ty, ty], |[a, b, ..]| a & b);
        self.add(format!("or.b{width}"), ty, &[ty, ty], |[a, b, ..]| a | b);
        self.add(format!("xor.b{width}"), ty, &[ty, ty], |[a, b, ..]| a ^ b);
        self.add(format!("not.b{width}"), ty, &[ty], |[a, ..]| !a);
        self.add(format!("shl.b{width}"), ty, &[ty, count], move |[a, b, ..]| shifted(a, b));
        self.add(format!("selp.b{width}"), ty, &[ty, ty, Type::Predicate], |[a, b, c, _]| if c == 1 { a } else { b });
        self.add(format!("add.s{width}"), ty, &[ty, ty], |[a, b, ..]| a.wrapping_add(b));
        self.add(format!("sub.s{width}"), ty, &[ty, ty], |[a, b, ..]| a.wrapping_sub(b));
        self.add(format!("neg.s{width}"), ty, &[ty], |[a, ..]| a.wrapping_neg());
        self.add(format!("abs.s{width}"), ty, &[ty], move |[a, ..]| extend(a, width, true).unsigned_abs() as u64);
        self.add(format!("mul.lo.s{width}"), ty, &[ty, ty], |[a, b, ..]| a.wrapping_mul(b));
        self.add(format!("mad.lo.s{width}"), ty, &[ty; 3], |[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c));
        self.add(format!("setp.eq.b{width}"), Type::Predicate, &[ty, ty], |[a, b, ..]| (a == b).into());
        if width == 16 {
            return;
        }
        let half = Type::Bits(width / 2);
        self.add(format!("mov.b{width} %d, {{%a, %b}}"), ty, &[half, half], move |[a, b, ..]| a | b << (width / 2));
        self.add(format!("mov.b{width} {{%t{}, %d}}, %a", width / 2), half, &[ty], move |[a, ..]| a >> (width / 2));
        self.add(format!("popc.b{width}"), word, &[ty], |[a, ..]| a.count_ones().into());
        self.add(format!("clz.b{width}"), word, &[ty], move |[a, ..]| (a.leading_zeros() + width - 64).into());
        self.add(format!("brev.b{width}"), ty, &[ty], move |[a, ..]| a.reverse_bits() >> (64 - width));
        self.add(format!("bfi.b{width}"), ty, &[ty, ty, count, count], move |[field, base, position, length]| {
            let mask = shifted(!shifted(u64::MAX, length), position);
            shifted(field, position) & mask | base & !mask
        });

        let carry = move |a: u64, b: u64| ((u128::from(a) + u128::from(b)) >> width) as u64;
        let chain = |first, second| format!("{first}.u{width} %t{width}, %a, %b; {second}.u{width} %d, %c, %e");
        self.add(chain("add.cc", "addc"), ty, &[ty; 4], move |[a, b, c, e]| {
            c.wrapping_add(e).wrapping_add(carry(a, b))
        });
        self.add(chain("sub.cc", "subc"), ty, &[ty; 4], |[a, b, c, e]| c.wrapping_sub(e).wrapping_sub((a < b).into()));
        let product = format!("mad.lo.cc.u{width} %t{width}, %a, %b, %c; madc.hi.u{width} %d, %a, %b, %e");
        self.add(product, ty, &[ty; 4], move |[a, b, c, e]| {
            (((u128::from(a) * u128::from(b) + u128::from(c)) >> width) as u64).wrapping_add(e)
        });
    }

    fn add_arithmetic(&mut self, width: u32, is_signed: bool) {
        let (ty, sign) = (Type::Bits(width), if is_signed { 's' } else { 'u' });
        let number = move |bits| extend(bits, width, is_signed);
        let name = |opcode: &str| format!("{opcode}.{sign}{width}");
        self.add(name("shr"), ty, &[ty, Type::Count], move |[a, b, ..]| (number(a) >> b.min(64)) as u64);
        self.add(name("min"), ty, &[ty, ty], move |[a, b, ..]| number(a).min(number(b)) as u64);
        self.add(name("max"), ty, &[ty, ty], move |[a, b, ..]| number(a).max(number(b)) as u64);
        self.add(name("mul.hi"), ty, &[ty, ty], move |[a, b, ..]| (number(a).wrapping_mul(number(b)) >> width) as u64);
        self.add(name("setp.lt"), Type::Predicate, &[ty, ty], move |[a, b, ..]| (number(a) < number(b)).into());
        self.add(name("setp.ge"), Type::Predicate, &[ty, ty], move |[a, b, ..]| (number(a) >= number(b)).into());
        for from in [8, 16, 32, 64].into_iter().filter(|&from| from != width) {
            let convert = move |[a, ..]: [u64; 4]| extend(a, from, is_signed) as u64;
            self.add(format!("{}.{sign}{from}", name("cvt")), ty, &[Type::Bits(from.max(16))], convert);
        }
        if width < 64 {
            let is_defined = move |a, b| b != 0 && number(a) / number(b) == number((number(a) / number(b)) as u64);
            let divide = move |[a, b, ..]: [u64; 4]| is_defined(a, b).then(|| (number(a) / number(b)) as u64);
            let remainder = move |[a, b, ..]: [u64; 4]| is_defined(a, b).then(|| (number(a) % number(b)) as u64);
            self.partial(name("div"), ty, &[ty, ty], divide);
            self.partial(name("rem"), ty, &[ty, ty], remainder);
            self.add(name("mul.wide"), Type::Bits(2 * width), &[ty, ty], move |[a, b, ..]| {
                (number(a) * number(b)) as u64
            });
        }
        if width > 16 {
            self.add(name("bfe"), ty, &[ty, Type::Count, Type::Count], move |[a, position, length, _]| match length {
                0 => 0,
                _ => extend((number(a) >> position.min(64)) as u64, length.min(64) as u32, is_signed) as u64,
            });
        }
        if width == 32 {
            let narrow = move |bits| extend(bits, 24, is_signed);
            self.add(name("mul24.lo"), ty, &[ty, ty], move |[a, b, ..]| (narrow(a) * narrow(b)) as u64);
            for (opcode, combine) in
                [("add", i128::wrapping_add as fn(_, _) -> _), ("min", Ord::min), ("max", Ord::max)]
            {
                let lane = move |a, b| combine(extend(a, 16, is_signed), extend(b, 16, is_signed)) as u64 & 0xffff;
                let both = move |[a, b, ..]: [u64; 4]| lane(a, b) | lane(a >> 16, b >> 16) << 16;
                self.add(format!("{opcode}.{sign}16x2"), ty, &[ty, ty], both);
            }
            for (other_sign, is_other_signed) in [('u', false), ('s', true)] {
                self.add(format!("{}.{other_sign}32", name("dp4a")), ty, &[ty; 3], move |[a, b, c, _]| {
                    let product = |at: u64| extend(a >> at, 8, is_signed) * extend(b >> at, 8, is_other_signed);
                    c.wrapping_add([0, 8, 16, 24].map(product).iter().sum::<i128>() as u64)
                });
            }
        }
    }

    fn add_byte_moves(&mut self) {
        let (word, predicate) = (Type::Bits(32), Type::Predicate);
        self.add("prmt.b32", word, &[word, word, Type::Selector], |[a, b, selector, _]| {
            let byte = |index: u64| {
                let nibble = selector >> (4 * index);
                let picked = ((a | b << 32) >> (8 * (nibble & 7))) as i8;
                u64::from((if nibble & 8 == 0 { picked } else { picked >> 7 }) as u8) << (8 * index)
            };
            (0..4).map(byte).sum()
        });
        for (mode, limit) in [("wrap", (|count| count % 32) as fn(u64) -> u64), ("clamp", |count| count.min(32))] {
            let operands = [word, word, Type::Count];
            self.add(format!("shf.l.{mode}.b32"), word, &operands, move |[a, b, c, _]| (a | b << 32) << limit(c) >> 32);
            self.add(format!("shf.r.{mode}.b32"), word, &operands, move |[a, b, c, _]| (a | b << 32) >> limit(c));
        }
        self.add("lop3.b32 %d, %a, %b, %c, 0xca", word, &[word; 3], |[a, b, c, _]| a & b | !a & c);
        self.add("lop3.b32 %d, %a, %b, %c, 0x2d", word, &[word; 3], |[a, b, c, _]| a ^ (b | !c));
        self.add("and.pred", predicate, &[predicate; 2], |[a, b, ..]| a & b);
        self.add("xor.pred", predicate, &[predicate; 2], |[a, b, ..]| a ^ b);
    }
}
