//! The shapes of matrix instructions, and the registers in which a thread holds its part of a matrix.

use super::DataType;

/// The matrices of `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matrix {
    A,
    B,
    C,
    D,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl Shape {
    /// From a modifier such as `m16n8k16`.
    pub fn named(word: &str) -> Option<Self> {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some(Self { m: m.parse().ok()?, n: n.parse().ok()?, k: k.parse().ok()? })
    }
}

impl Matrix {
    /// Its element type, among an instruction's types.
    pub fn element(self, types: &[DataType]) -> Option<DataType> {
        match (types, self) {
            (&[only], _) => Some(only),
            ([_, _], Self::A | Self::B) => DataType::named("f16"),
            (&[d, _, _], Self::C) | (&[d, ..], Self::D) => Some(d),
            (&[.., c], Self::C) => Some(c),
            (&[_, a, b, ..], _) => Some(if self == Self::A { a } else { b }),
            _ => None,
        }
    }

    /// The type and number of the registers that hold it in each thread.
    pub fn registers(self, opcode: &str, shape: Shape, element: DataType) -> (DataType, usize) {
        let register = DataType::untyped(element.bits.max(32));
        let elements = match self {
            Self::A => shape.m * shape.k,
            Self::B => shape.k * shape.n,
            Self::C | Self::D => shape.m * shape.n,
        };
        let count = match opcode {
            // These fragments are as large as Volta's, which hold elements more than once.
            "wmma" if element.name == "f16" && matches!(self, Self::A | Self::B) => 8,
            // Volta's own shape makes four products in a warp, each in eight threads.
            "mma" if shape.k == 4 && element.bits < 64 && shape.m == 8 => elements * element.bits / register.bits / 8,
            // Only this shape packs these without padding.
            "mma" if element.name == "e2m1" && shape.k == 64 => elements * 4 / register.bits / 32,
            "wgmma" => elements * element.bits / register.bits / 128,
            _ => elements * element.bits / register.bits / 32,
        };
        (register, count.max(1) as usize)
    }
}
