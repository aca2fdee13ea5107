//! An expression, and its value on the host.

use super::operations::{OPERATIONS, Operation, Type, extend};

pub const BLOCKS: usize = 4;
pub const BLOCK_THREADS: usize = 8;
pub const THREADS: usize = BLOCKS * BLOCK_THREADS;
pub const TILE_WORDS: usize = 32;

/// The types of the values in a row of inputs, which each take 8 bytes.
pub const ROW: [Type; 9] = {
    let (bits, float) = (Type::Bits(64), Type::Float(32));
    [bits, bits, bits, float, float, Type::Float(64), Type::Float(16), Type::HalfPair, Type::HalfPair]
};

pub struct Inputs {
    /// One for each thread. A block's uniform inputs are the row of its own number.
    pub rows: [[u64; ROW.len()]; THREADS],
    /// A copy is in each of the shared, local and global spaces.
    pub tile: [u32; TILE_WORDS],
}

#[derive(Clone, Copy)]
pub struct Input {
    pub column: usize,
    pub is_uniform: bool,
}

#[derive(Clone, Copy)]
pub enum Space {
    Shared,
    Local,
    Global,
}

#[derive(Clone)]
pub enum Expression {
    Constant(Type, u64),
    Input(Input),
    /// A load of some bytes of an input into 32 bits.
    Part {
        input: Input,
        offset: u32,
        width: u32,
        is_signed: bool,
    },
    /// `%laneid`, of which a compiler knows that it is small.
    Lane,
    Apply(&'static Operation, Vec<Expression>),
    /// The condition, and the arms of a real branch.
    Branch(Box<[Expression; 3]>),
    /// `tile[31 - index % 32]`. The register's part of the address is `bias` words too low, and the offset makes up for it.
    FromEnd {
        space: Space,
        is_generic: bool,
        bias: u32,
        index: Box<Expression>,
    },
}

pub fn apply<const N: usize>(name: &str, operands: [Expression; N]) -> Expression {
    Expression::Apply(OPERATIONS.named(name), operands.into())
}

impl Expression {
    pub fn ty(&self) -> Type {
        match self {
            Self::Constant(ty, _) => *ty,
            Self::Input(input) => ROW[input.column],
            Self::Part { .. } | Self::Lane | Self::FromEnd { .. } => Type::Bits(32),
            Self::Apply(operation, _) => operation.result,
            Self::Branch(parts) => parts[1].ty(),
        }
    }

    /// `None` if the manual leaves it open.
    pub fn value(&self, inputs: &Inputs, thread: usize) -> Option<u64> {
        let read =
            |input: &Input| inputs.rows[if input.is_uniform { thread / BLOCK_THREADS } else { thread }][input.column];
        let bits = match self {
            Self::Constant(_, bits) => *bits,
            Self::Input(input) => read(input),
            Self::Part { input, offset, width, is_signed } => {
                extend(read(input) >> (8 * offset), *width, *is_signed) as u64
            }
            Self::Lane => (thread % BLOCK_THREADS) as u64,
            Self::Apply(operation, operands) => {
                let mut values = [0; 4];
                for (value, operand) in values.iter_mut().zip(operands) {
                    *value = operand.value(inputs, thread)?;
                }
                (operation.meaning)(values)?
            }
            Self::Branch(parts) => parts[2 - parts[0].value(inputs, thread)? as usize].value(inputs, thread)?,
            Self::FromEnd { index, .. } => inputs.tile[31 - index.value(inputs, thread)? as usize % TILE_WORDS].into(),
        };
        Some(bits & self.ty().mask())
    }
}
