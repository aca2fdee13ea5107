//! Loading, storing and transposing matrices, in the layouts that [`super::matrix`] describes.

use super::matrix::{TILE, converge, from_lane};
use super::mbarrier::shared_pointer;
use super::{Form, effect, refused, value};
use crate::error::Result;
use crate::ir::*;
use crate::lower::Site;
use crate::syntax::{Matrix, Shape};

const NARROW: &str = "Blackwell's 8-bit and narrower tiles are not translated";

macro_rules! load {
    ($matrix:literal, $fragment:literal, $rest:literal) => {
        effect(
            concat!("wmma load ", $matrix, " sync aligned [global|$shared_cta] ", $rest),
            concat!("={", $fragment, "}, [], u32?"),
            load,
        )
    };
}

macro_rules! store {
    ($rest:literal) => {
        effect(concat!("wmma store d sync aligned [global|$shared_cta] row|col ", $rest), "[], {D}, u32?", store)
    };
}

pub const FORMS: &[Form] = &[
    load!("a", "A", "row|col $tile f16|bf16|s8|u8"),
    load!("b", "B", "row|col $tile f16|bf16|s8|u8"),
    load!("c", "C", "row|col $tile f16|f32|s32"),
    load!("a", "A", "row|col m16n16k8 tf32"),
    load!("b", "B", "row|col m16n16k8 tf32"),
    load!("c", "C", "row|col m16n16k8 f32"),
    load!("a", "A", "row|col m8n8k4 f64"),
    load!("b", "B", "row|col m8n8k4 f64"),
    load!("c", "C", "row|col m8n8k4 f64"),
    load!("a", "A", "row m8n8k32 s4|u4"),
    load!("b", "B", "col m8n8k32 s4|u4"),
    load!("a", "A", "row m8n8k128 b1"),
    load!("b", "B", "col m8n8k128 b1"),
    load!("c", "C", "row|col m8n8k32|m8n8k128 s32"),
    store!("$tile f16|f32|s32"),
    store!("m16n16k8 f32"),
    store!("m8n8k4 f64"),
    store!("m8n8k32|m8n8k128 s32"),
    effect("ldmatrix sync aligned m8n8 x1 [trans] [$shared_cta] b16", "=b32{1}, []", load_tiles),
    effect("ldmatrix sync aligned m8n8 x2 [trans] [$shared_cta] b16", "=b32{2}, []", load_tiles),
    effect("ldmatrix sync aligned m8n8 x4 [trans] [$shared_cta] b16", "=b32{4}, []", load_tiles),
    effect("stmatrix sync aligned m8n8 x1 [trans] [$shared_cta] b16", "[], b32{1}", store_tiles),
    effect("stmatrix sync aligned m8n8 x2 [trans] [$shared_cta] b16", "[], b32{2}", store_tiles),
    effect("stmatrix sync aligned m8n8 x4 [trans] [$shared_cta] b16", "[], b32{4}", store_tiles),
    refused("ldmatrix m16n16|m8n16", "ldmatrix of bytes", NARROW),
    refused("stmatrix m16n8", "stmatrix of bytes", NARROW),
    value("movmatrix sync aligned m8n8 trans b16", "=b32, b32", transpose),
];

/// Where the pieces of one register are in memory, lowest first. They are equally wide.
type Pieces = Vec<Value>;

fn load_register(b: &Builder, pieces: &Pieces, register: Type) -> Value {
    let piece = Type::int(register.bits() / pieces.len() as u32);
    b.join(&pieces.iter().map(|&pointer| b.load(pointer, piece, AccessKind::Plain)).collect::<Vec<_>>())
}

fn store_registers(b: &Builder, places: &[Pieces], registers: &[Value]) {
    for (pieces, &register) in places.iter().zip(registers) {
        let parts = b.split(register, Type::int(b.ty(register).bits() / pieces.len() as u32));
        pieces.iter().zip(parts).for_each(|(&pointer, part)| b.store(pointer, part, AccessKind::Plain));
    }
    // A lane may next read what another has stored for it.
    b.fence(Order::AcquireRelease, Scope::Warp);
}

/// The places of a thread's registers of `matrix`. A line is a row of A, C or D, or a column of B.
fn places(s: &Site, matrix: Matrix, base: Value) -> Vec<Pieces> {
    let (Shape { m, n, k }, (g, t), bits) = (s.shape(), converge(s), s.data_type().bits);
    let per_register = (32 / bits).max(1);
    let (lines, length, per_lane) = match matrix {
        Matrix::A => (m, k, per_register),
        Matrix::B => (n, k, per_register),
        Matrix::C | Matrix::D => (m, n, 2),
    };
    let lines_are_contiguous = s.has("row") != (matrix == Matrix::B);
    let stride = s.optional(2).unwrap_or(s.word(if lines_are_contiguous { length } else { lines }));
    let wide = |index| s.unsigned(index, s.space(base).address_type());
    let pointer = |major, minor| {
        let index = s.add(s.mul(wide(major), wide(stride)), wide(minor));
        s.offset(base, if bits < 8 { s.lshr(index, (8 / bits).ilog2()) } else { s.mul(index, bits / 8) })
    };

    let mut places = Vec::new();
    for start in (0..length).step_by(4 * per_lane as usize) {
        for first_line in (0..lines).step_by(TILE as usize) {
            for within in (0..per_lane).step_by(per_register as usize) {
                let (line, position) = (s.add(g, first_line), s.add(s.mul(t, per_lane), start + within));
                let scattered = || (0..per_register).map(|index| pointer(s.add(position, index), line)).collect();
                places.push(if lines_are_contiguous { vec![pointer(line, position)] } else { scattered() });
            }
        }
    }
    places
}

fn load(s: &Site) -> Result<()> {
    let matrix = s.pick(&[("a", Matrix::A), ("b", Matrix::B)]).unwrap_or(Matrix::C);
    let register = Type::int(s.data_type().bits.max(32));
    let loaded: Vec<Value> =
        places(s, matrix, s.pointer_at(1)?).iter().map(|pieces| load_register(s, pieces, register)).collect();
    s.give_all(0, &loaded.into_iter().cycle().take(s.wanted(0).len()).collect::<Vec<_>>());
    Ok(())
}

fn store(s: &Site) -> Result<()> {
    store_registers(s, &places(s, Matrix::D, s.pointer_at(0)?), &s.sources(1)?);
    Ok(())
}

/// The places of `count` tiles of 8 by 8 halves. Lane `8i + r` has the address of row `r` of tile `i`.
fn tile_places(s: &Site, address_operand: usize, count: usize) -> Result<Vec<Pieces>> {
    let own_row = s.address(shared_pointer(s, address_operand, s.state_space())?);
    let (g, t) = converge(s);
    let tile = |first_lane: u32| {
        let at = |row, column| {
            s.offset(s.pointer(from_lane(s, own_row, s.add(row, first_lane)), Space::Shared), s.shl(column, 1))
        };
        if s.has("trans") {
            (0..2).map(|half| at(s.add(s.shl(t, 1), half), g)).collect()
        } else {
            vec![at(g, s.shl(t, 1))]
        }
    };
    Ok((0..count as u32).map(|index| tile(TILE * index)).collect())
}

fn load_tiles(s: &Site) -> Result<()> {
    let places = tile_places(s, 1, s.wanted(0).len())?;
    s.give_all(0, &places.iter().map(|pieces| load_register(s, pieces, I32)).collect::<Vec<_>>());
    Ok(())
}

fn store_tiles(s: &Site) -> Result<()> {
    let registers = s.sources(1)?;
    store_registers(s, &tile_places(s, 0, registers.len())?, &registers);
    Ok(())
}

fn transpose(s: &Site) -> Value {
    let (g, t) = converge(s);
    s.join(&[0, 1].map(|half| {
        let holder = s.add(s.shl(s.add(s.shl(t, 1), half), 2), s.lshr(g, 1));
        s.unsigned(s.lshr(from_lane(s, s.source(1), holder), s.shl(s.and(g, 1), 4)), I16)
    }))
}
