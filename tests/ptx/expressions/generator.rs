//! Random expressions and inputs. Constants are mostly masks and whole bytes, since those set a compiler's rewrites off.

use testkit::Random;

use super::floats::encode;
use super::operations::{OPERATIONS, Type};
use super::tree::{Expression, Input, Inputs, ROW, Space, apply};

pub struct Generator {
    pub random: Random,
    /// Of eight inputs, this many are uniform.
    pub uniform_eighths: u64,
    pub reads_tiles: bool,
}

impl Generator {
    pub fn one_in(&mut self, odds: u64) -> bool {
        self.random.below(odds) == 0
    }

    pub fn inputs(&mut self) -> Inputs {
        let mut input = |ty| if ty == Type::Bits(64) && !self.one_in(4) { self.random.bits() } else { self.bits(ty) };
        let rows = std::array::from_fn(|_| ROW.map(&mut input));
        Inputs { rows, tile: std::array::from_fn(|_| self.random.bits() as u32) }
    }

    fn bits(&mut self, ty: Type) -> u64 {
        const FLOATS: [f64; 10] = [0., 0., 0., -0., -0., 1., -1., 2., -0.5, 0.333];
        let width = u64::from(ty.width());
        let bits = match (ty, self.random.below(8)) {
            (Type::Float(width), _) => encode(self.random.pick(&FLOATS), width).unwrap(),
            (Type::HalfPair, _) => self.bits(Type::Float(16)) | self.bits(Type::Float(16)) << 16,
            (Type::Count, 0..5) => self.random.pick(&[8, 8, 16, 16, 24, 24, 31, 32, 40, 48, 56]),
            (Type::Count, _) => self.random.below(66),
            (Type::Selector, 0) => self.random.bits() & 0xffff,
            (Type::Selector, _) => self.random.bits() & 0x7777,
            (_, 0 | 1) => (self.random.bits() & 0x0101_0101_0101_0101) * 0xff,
            (_, 2) => !(u64::MAX << self.random.below(width)),
            (_, 3) => u64::MAX << self.random.below(width),
            (_, 4) => self.random.below(5).wrapping_sub(2),
            (_, 5) => 1 << self.random.below(width),
            (_, 6) => self.random.bits() << 32 | self.random.pick(&[0, 0xffff_ffff]),
            _ => self.random.bits(),
        };
        bits & ty.mask()
    }

    pub fn constant(&mut self, ty: Type) -> Expression {
        Expression::Constant(ty, self.bits(ty))
    }

    fn input(&mut self, ty: Type) -> Input {
        let columns: Vec<_> = (0..ROW.len()).filter(|&column| ROW[column] == ty).collect();
        Input { column: self.random.pick(&columns), is_uniform: self.random.below(8) < self.uniform_eighths }
    }

    /// A value that the compiler cannot know.
    pub fn leaf(&mut self, ty: Type) -> Expression {
        match (ty, self.random.below(12)) {
            (Type::Bits(32), 0) => Expression::Lane,
            (Type::Bits(32), 1..4) => {
                let (input, bytes) = (self.input(Type::Bits(64)), self.random.pick(&[1, 2, 4]));
                let offset = self.random.below(8) as u32 / bytes * bytes;
                Expression::Part { input, offset, width: 8 * bytes, is_signed: self.one_in(2) }
            }
            (Type::Bits(width @ (16 | 32)), _) => apply(&format!("cvt.u{width}.u64"), [self.leaf(Type::Bits(64))]),
            (Type::Predicate, _) => apply("setp.lt.s32", [(); 2].map(|()| self.leaf(Type::Bits(32)))),
            _ => Expression::Input(self.input(ty)),
        }
    }

    pub fn expression(&mut self, ty: Type, depth: u32) -> Expression {
        let word = Type::Bits(32);
        match (ty, self.random.below(24)) {
            (Type::Count | Type::Selector, 3..) => self.constant(ty),
            (Type::Count, _) => apply("and.b32", [self.leaf(word), Expression::Constant(word, 63)]),
            (Type::Selector, _) => self.leaf(word),
            _ if depth == 0 => self.leaf(ty),
            (_, 0) => {
                let parts = [Type::Predicate, ty, ty].map(|ty| self.operand(ty, depth - 1));
                Expression::Branch(parts.into())
            }
            (Type::Bits(32), 1..6) if self.reads_tiles => Expression::FromEnd {
                space: self.random.pick(&[Space::Shared, Space::Local, Space::Global]),
                is_generic: !self.one_in(3),
                bias: self.random.pick(&[0, 1, 1, 31, 500]),
                index: apply("popc.b64", [self.leaf(Type::Bits(64))]).into(),
            },
            (_, choice) => {
                // The first of each width are the masks, shifts and selects.
                let all: Vec<_> = OPERATIONS.0.iter().filter(|operation| operation.result == ty).collect();
                let masks: Vec<_> =
                    all.iter().copied().skip_while(|it| !it.text.starts_with("and.b")).take(9).collect();
                let operation = self.random.pick(if choice < 12 && !masks.is_empty() { &masks } else { &all });
                Expression::Apply(operation, operation.operands.iter().map(|&ty| self.operand(ty, depth - 1)).collect())
            }
        }
    }

    pub fn operand(&mut self, ty: Type, depth: u32) -> Expression {
        if ty != Type::Predicate && self.one_in(4) {
            return self.constant(ty);
        }
        let depth = depth.saturating_sub(self.one_in(3).into());
        self.expression(ty, depth)
    }
}
