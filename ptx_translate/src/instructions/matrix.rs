//! Matrix products on every GPU, by shuffles and scalar arithmetic. They use no shared memory.
//!
//! NVIDIA's layouts are made of tiles. Lane `4g + t` holds, of a tile of A, register `t` of row `g`; of a tile of B,
//! register `t` of column `g`; and of an 8 by 8 tile of C or D, elements `2t` and `2t + 1` of row `g`.
//! `wmma` does not specify its layouts, and takes the same ones.

use super::float::widened_lanes;
use super::small_float::Format;
use super::{Form, effect, refused, rounding};
use crate::error::Result;
use crate::ir::intrinsic::*;
use crate::ir::*;
use crate::lower::Site;
use crate::syntax::{Class, DataType, Matrix, Shape};

const PRODUCT: &str = "={D}, {A}, {B}, {C}";

pub const FORMS: &[Form] = &[
    effect("mma sync aligned m8n8k4 row|col row|col f16|f32 f16 f16 f16", PRODUCT, multiply_in_quads),
    effect("mma sync aligned m8n8k4 row|col row|col f32 f16 f16 f32", PRODUCT, multiply_in_quads),
    effect("mma sync aligned m16n8k8|m16n8k16 row col f16 f16 f16 f16", PRODUCT, multiply),
    effect("mma sync aligned m16n8k8|m16n8k16 row col f32 f16 f16 f32", PRODUCT, multiply),
    effect("mma sync aligned m16n8k8|m16n8k16 row col f32 bf16 bf16 f32", PRODUCT, multiply),
    effect("mma sync aligned m16n8k4|m16n8k8 row col f32 tf32 tf32 f32", PRODUCT, multiply),
    effect("mma sync aligned m16n8k16|m16n8k32 row col f32 e4m3|e5m2 e4m3|e5m2 f32", PRODUCT, multiply),
    effect("mma sync aligned m16n8k16|m16n8k32 row col f16 e4m3|e5m2 e4m3|e5m2 f16", PRODUCT, multiply),
    effect("mma sync aligned m8n8k4|m16n8k4|m16n8k8|m16n8k16 row col [$round] f64 f64 f64 f64", PRODUCT, multiply),
    effect("mma sync aligned m8n8k16|m16n8k16|m16n8k32 row col [satfinite] s32 u8|s8 u8|s8 s32", PRODUCT, multiply),
    effect("mma sync aligned m8n8k32|m16n8k32|m16n8k64 row col [satfinite] s32 u4|s4 u4|s4 s32", PRODUCT, multiply),
    effect("mma sync aligned m8n8k128|m16n8k128|m16n8k256 row col s32 b1 b1 s32 xor|and popc", PRODUCT, multiply),
    refused("mma sp|sp::ordered_metadata", "mma.sp", "sparse matrices are not translated"),
    refused("mma kind::f8f6f4|block_scale", "mma.kind", "Blackwell's narrow and scaled matrices are not translated"),
    effect("wmma mma sync aligned row|col row|col $tile f16|f32 f16|f32", PRODUCT, multiply),
    effect("wmma mma sync aligned row|col row|col $tile f16|f32 f16|f32 satfinite", PRODUCT, multiply).until((6, 5), 0),
    effect("wmma mma sync aligned row|col row|col $tile s32 s8 s8 s32 [satfinite]", PRODUCT, multiply),
    effect("wmma mma sync aligned row|col row|col $tile s32 u8 u8 s32 [satfinite]", PRODUCT, multiply),
    effect("wmma mma sync aligned row|col row|col $tile f32 bf16 bf16 f32", PRODUCT, multiply),
    effect("wmma mma sync aligned row|col row|col m16n16k8 f32 tf32 tf32 f32", PRODUCT, multiply),
    effect("wmma mma sync aligned row|col row|col m8n8k4 [$round] f64 f64 f64 f64", PRODUCT, multiply),
    effect("wmma mma sync aligned row col m8n8k32 s32 s4 s4 s32 [satfinite]", PRODUCT, multiply),
    effect("wmma mma sync aligned row col m8n8k32 s32 u4 u4 s32 [satfinite]", PRODUCT, multiply),
    effect("wmma mma xor|and popc sync aligned row col m8n8k128 s32 b1 b1 s32", PRODUCT, multiply),
];

pub const TILE: u32 = 8;

/// Starts an `.aligned` instruction. Gives `g` and `t`.
pub fn converge(b: &Builder) -> (Value, Value) {
    b.collective(Collective::Converge, VOID, &[b.word(0)]);
    (b.lshr(b.lane(), 2), b.and(b.lane(), 3))
}

/// The register of another lane.
pub fn from_lane(b: &Builder, register: Value, lane: Value) -> Value {
    let fetch = |word| b.call(PERMUTE_LANES, I32, &[b.shl(lane, 2), word]);
    b.join(&b.split(register, I32).into_iter().map(fetch).collect::<Vec<_>>())
}

/// A register's elements, as the f32, f64 or 32-bit integers to compute with. Single bits stay together.
fn unpack(b: &Builder, register: Value, ty: DataType) -> Vec<Value> {
    let fields = || (0..32 / ty.bits).map(|index| b.field(register, index * ty.bits, ty.bits, ty.is_signed()));
    match (ty.class, ty.bits) {
        (Class::Float, 64) => vec![b.bitcast(register, F64)],
        (Class::Float | Class::BrainFloat, _) => {
            widened_lanes(b, register, ty).into_iter().map(|lane| b.resize_float(lane, F32)).collect()
        }
        // A tf32 operand's last 13 bits are not read.
        (Class::Alternate, 32) => vec![b.bitcast(b.and(register, u32::MAX << 13), F32)],
        (Class::Alternate, _) => fields().map(|code| Format::of(ty).decode(b, code)).collect(),
        (Class::Bits, _) => vec![register],
        _ => fields().collect(),
    }
}

fn accumulate(s: &Site, sum: Value, a: Value, b: Value) -> Value {
    match (s.pick(&[("xor", Binary::Xor), ("and", Binary::And)]), rounding::mode(s)) {
        (Some(op), _) => s.add(sum, s.unary(POPCOUNT, s.binary(op, a, b))),
        _ if s.ty(sum) == I32 => s.add(sum, s.mul(a, b)),
        (_, None | Some(Rounding::Nearest)) => s.fma(a, b, sum),
        (_, Some(mode)) => s.emit(Op::Directed(FloatOp::Fma, mode), F64, &[a, b, sum]),
    }
}

/// The elements of a thread's part of C.
fn addends(s: &Site) -> Result<Vec<Value>> {
    Ok(s.sources(3)?.into_iter().flat_map(|register| unpack(s, register, s.element_of(Matrix::C))).collect())
}

fn give_result(s: &Site, mut elements: Vec<Value>) {
    let is_half = s.element_of(Matrix::D).bits == 16;
    if s.has("satfinite") && s.ty(elements[0]) == F32 {
        let largest = if is_half { 65504.0 } else { f32::MAX.into() };
        for element in &mut elements {
            *element = s.replace_if(s.is_nan(*element), 0.0, super::convert::limit(s, *element, largest));
        }
    }
    if is_half {
        elements = elements.chunks(2).map(|pair| s.join(&[0, 1].map(|half| s.resize_float(pair[half], F16)))).collect();
    }
    s.give_all(0, &elements);
}

fn multiply(s: &Site) -> Result<()> {
    // For `wmma`, the layouts in memory were undone by the loads.
    s.ignore(&["row", "col"]);
    let (Shape { m, n, k }, (g, t)) = (s.shape(), converge(s));
    let (a_type, b_type) = (s.element_of(Matrix::A), s.element_of(Matrix::B));
    let (row_tiles, column_tiles) = ((m / TILE) as usize, (n / TILE) as usize);
    let depth = (k * a_type.bits / a_type.bits.max(32) / 4) as usize;
    // All elements of one row of A, or of one column of B, from the four lanes that hold each tile's part.
    let line = |registers: &[Value], tile: usize, tiles: usize, line: Value, ty: DataType| -> Vec<Value> {
        let holders = (0..depth).flat_map(|step| (0..4).map(move |holder| (registers[step * tiles + tile], holder)));
        holders
            .flat_map(|(register, holder)| unpack(s, from_lane(s, register, s.add(s.shl(line, 2), holder)), ty))
            .collect()
    };
    let (a, b) = (s.sources(1)?, s.sources(2)?);
    let rows: Vec<_> = (0..row_tiles).map(|tile| line(&a, tile, row_tiles, g, a_type)).collect();
    let mut result = addends(s)?;
    for tile in 0..column_tiles {
        for half in 0..2 {
            let column = line(&b, tile, column_tiles, s.add(s.shl(t, 1), half), b_type);
            for (row_tile, row) in rows.iter().enumerate() {
                let element = &mut result[2 * (tile * row_tiles + row_tile) + half];
                let dot = |start| row.iter().zip(&column).fold(start, |sum, (&a, &b)| accumulate(s, sum, a, b));
                // The products of integers alone cannot overflow.
                let saturates = s.has("satfinite") && s.ty(*element) == I32;
                *element = if saturates { s.combine(SADD_SAT, *element, dot(s.word(0))) } else { dot(*element) };
            }
        }
    }
    give_result(s, result);
    Ok(())
}

/// Volta's shape. Each product belongs to four neighbouring lanes, which hold rows or columns 0 to 3, and to the four
/// lanes 16 further on, which hold 4 to 7.
fn multiply_in_quads(s: &Site) -> Result<()> {
    let (_, t) = converge(s);
    let lane = s.lane();
    let layouts: Vec<bool> = s.modifiers(|word| matches!(word, "row" | "col")).map(|word| word == "row").collect();
    // The f16 at `index` of the lane that is at `place` in the quad which holds `line`.
    let fetch = |registers: &[Value], line: Value, place: Value, index: Value| {
        let holder = s.or(s.or(s.and(lane, 12), s.shl(s.and(line, 4), 2)), place);
        let words: Vec<Value> = registers.iter().map(|&register| from_lane(s, register, holder)).collect();
        let halves = s.bitcast(s.vector(&words), F16.vector(2 * words.len()));
        s.resize_float(s.emit(Op::Extract, F16, &[halves, index]), F32)
    };
    let factor = |registers: &[Value], line: Value, k: u32, has_whole_lines: bool| {
        let (place, index) = if has_whole_lines { (s.and(line, 3), s.word(k)) } else { (s.word(k), s.and(line, 3)) };
        fetch(registers, line, place, index)
    };
    let (a, b, c, own_addends) = (s.sources(1)?, s.sources(2)?, s.sources(3)?, addends(s)?);
    let upper = s.lshr(s.and(lane, 16), 2);
    let element = |i: u32| {
        let (row, column) = match s.element_of(Matrix::D).bits {
            16 => (s.or(upper, t), s.word(i)),
            _ => (s.or(s.or(upper, s.and(lane, 1)), i & 2), s.or(s.and(lane, 2), i & 5)),
        };
        let is_alike = s.element_of(Matrix::C) == s.element_of(Matrix::D);
        let addend = if is_alike { own_addends[i as usize] } else { fetch(&c, row, s.and(row, 3), column) };
        (0..4).fold(addend, |sum, k| s.fma(factor(&a, row, k, layouts[0]), factor(&b, column, k, !layouts[1]), sum))
    };
    give_result(s, (0..8).map(element).collect());
    Ok(())
}
