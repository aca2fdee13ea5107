//! RDNA 3's matrix instruction, and the moves between its layouts and NVIDIA's.
//!
//! It multiplies 16 by 16 matrices. Lane `l` gives all of line `l % 16` of each factor, and its register `r` of the sums
//! holds row `2r + l / 16` of column `l % 16`. We choose which of NVIDIA's lines each lane gives, so that the two
//! layouts of the sums differ only in that bits 2 and 3 of the lane trade places with bits 0 and 1 of the register.

use super::tiles::{self, LINE};
use crate::ir::intrinsic::*;
use crate::ir::*;

pub const SUMS: Type = I32.vector(8);

/// Four tiles of sums in NVIDIA's layout. Bit 0 of the index is the element, bit 1 the tile's column and bit 2 its row.
/// A register of two f16 appears twice, and so does a tile that has no neighbour.
pub type Registers<T> = [T; 8];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    A,
    B,
}

pub fn can_multiply(product: Product) -> bool {
    matches!(product.factors, Factors::Half | Factors::Bf16 | Factors::Integer { .. })
}

/// `register(product, index)` names a register of C or D of the left product (0) or the right one.
pub fn arrange<T>(product: Product, register: impl Fn(usize, usize) -> T) -> Registers<T> {
    std::array::from_fn(|index| {
        let row_tile = index / 4 % usize::from(product.row_tiles);
        register(index / 2 % 2, if product.has_half_sums { row_tile } else { 2 * row_tile + index % 2 })
    })
}

fn has_bit(b: &Builder, bit: u32) -> Value {
    b.ne(b.and(b.lane(), 1 << bit), 0)
}

/// Whether this lane gives a line of the second of two tiles, and which line.
pub fn own_line(b: &Builder, side: Side) -> (Value, Value) {
    let (lane, turn) = (b.and(b.lane(), 7), if side == Side::A { 2 } else { 1 });
    (has_bit(b, 3), b.and(b.or(b.shl(lane, turn), b.lshr(lane, 3 - turn)), 7))
}

/// Makes the choice between two registers trade places with a bit of the lane, below bit 4.
fn exchange(b: &Builder, [low, high]: [Value; 2], bit: u32) -> [Value; 2] {
    const ROW_XMASK: u32 = 0x160;
    const ALL: u32 = 0b1111;
    // Only the banks of four lanes that are named take the other lane's value.
    let fetch = |kept, other, banks: u32| {
        let control = [b.word(ROW_XMASK | 1 << bit), b.word(ALL), b.word(banks), b.boolean(banks == ALL)];
        b.call(MOVE_WITHIN_ROWS, I32, &[&[kept, other], &control[..]].concat())
    };
    let banks_with_bit = match bit {
        2 => 0b1010,
        3 => 0b1100,
        _ => {
            let other = |register| fetch(b.undefined(I32), register, ALL);
            return [b.select(has_bit(b, bit), other(high), low), b.select(has_bit(b, bit), high, other(low))];
        }
    };
    [fetch(low, high, banks_with_bit), fetch(high, low, banks_with_bit ^ ALL)]
}

/// This lane's line of two tiles that are in registers.
pub fn gather_line(b: &Builder, tiles: [Value; 2], side: Side) -> Value {
    if tiles[0] == tiles[1] && b.as_constant(tiles[0]).is_some() {
        return b.vector(&[tiles[0]; 4]);
    }
    let (is_second, line) = own_line(b, side);
    let quad = b.shl(line, 2);
    if tiles[0] == tiles[1] {
        return b.vector(&[0, 1, 2, 3].map(|t| b.register_of(b.add(quad, t), tiles[0])));
    }
    // Each of these has every second register of both tiles, so that one shuffle serves both.
    let (mixed, holder) = (exchange(b, tiles, 0), b.add(quad, b.unsigned(is_second, I32)));
    b.vector(&[0, 1, 2, 3].map(|t| b.register_of(b.add(holder, t & 2), mixed[t % 2])))
}

/// Exchanges bit 0 or 1 of the register with its bit of the lane.
fn exchange_all(b: &Builder, mut registers: Registers<Value>, bit: u32) -> Registers<Value> {
    for low in (0..8).filter(|index| index >> bit & 1 == 0) {
        let high = low | 1 << bit;
        [registers[low], registers[high]] = exchange(b, [registers[low], registers[high]], bit + 2);
    }
    registers
}

/// The sums in any layout, if all are the same constant or all are undefined.
pub fn uniform_sums(b: &Builder, registers: Registers<Value>, are_halves: bool) -> Option<Value> {
    match b.node(registers[0]).op {
        _ if registers.iter().any(|&register| register != registers[0]) => None,
        Op::Constant(bits) if !are_halves || bits >> 16 == bits & 0xffff => Some(b.constant(SUMS, bits)),
        Op::Undefined => Some(b.undefined(SUMS)),
        _ => None,
    }
}

/// An f16 sum is the low half of a register.
pub fn to_amd(b: &Builder, registers: Registers<Value>, are_halves: bool) -> Value {
    let element = |index: usize| b.lshr(b.bits(registers[index]), if are_halves { 16 * (index % 2) } else { 0 });
    b.vector(&exchange_all(b, exchange_all(b, std::array::from_fn(element), 0), 1))
}

/// If the left and the right tiles are the same, each lane has the rows that it would get from its neighbour.
pub fn to_nvidia(b: &Builder, sums: Value, are_halves: bool, has_one_column: bool) -> Registers<Value> {
    let own = b.elements(sums);
    let registers = if has_one_column {
        std::array::from_fn(|index| b.select(has_bit(b, 3), own[index | 2], own[index & !2]))
    } else {
        exchange_all(b, std::array::from_fn(|index| own[index]), 1)
    };
    let registers = exchange_all(b, registers, 0);
    let packed = |index: usize| b.join(&[index & !1, index | 1].map(|half| b.unsigned(registers[half], I16)));
    if are_halves { std::array::from_fn(packed) } else { registers }
}

/// Carries out [`Op::StoreSums`] from AMD's layout.
pub fn store(b: &Builder, operands: &[Value], sums: Value) {
    let (_, line) = own_line(b, Side::B);
    let own = [b.lshr(b.and(b.lane(), 16), 2), b.or(line, b.and(b.lane(), TILE))];
    tiles::store_sums(b, operands, &b.elements(sums), own, |index| [index / 4 * TILE + index % 4, 0]);
}

/// `rows` and `columns` have this lane's line of each step of the depth.
pub fn multiply(b: &Builder, product: Product, rows: &[Value], columns: &[Value], sums: Value) -> Value {
    let registers_per_instruction = if let Factors::Integer { bits, .. } = product.factors { bits / 2 } else { 8 };
    let operands = |lines: &[Value]| -> Vec<Value> {
        let mut registers: Vec<Value> = lines.iter().flat_map(|&line| b.split(line, LINE.element())).collect();
        registers.resize(registers.len().next_multiple_of(registers_per_instruction.into()), b.word(0));
        registers.chunks(registers_per_instruction.into()).map(|chunk| b.vector(chunk)).collect()
    };
    let step = |sums, (x, y)| {
        let floats = |intrinsic, element: Type, sum: Type, upper_half: &[Value]| {
            let [x, y] = [x, y].map(|factor| b.bitcast(factor, element.vector(16)));
            b.bitcast(b.call(intrinsic, sum, &[&[x, y, b.bitcast(sums, sum)], upper_half].concat()), SUMS)
        };
        match product.factors {
            Factors::Integer { bits, signed } => {
                let intrinsic = if bits == 8 { WMMA_BYTES } else { WMMA_NIBBLES };
                b.call(intrinsic, SUMS, &[b.boolean(signed[0]), x, b.boolean(signed[1]), y, sums, b.boolean(false)])
            }
            Factors::Bf16 => floats(WMMA_BF16, I16, F32.vector(8), &[]),
            _ if product.has_half_sums => floats(WMMA_INTO_HALF, F16, F16.vector(16), &[b.boolean(false)]),
            _ => floats(WMMA_HALF, F16, F32.vector(8), &[]),
        }
    };
    operands(rows).into_iter().zip(operands(columns)).fold(sums, step)
}
