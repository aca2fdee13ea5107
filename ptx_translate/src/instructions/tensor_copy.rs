//! Copies of a box of a tensor, as an [`abi::TensorMap`](TensorMap) describes it. The thread that asks for one makes it.

use std::mem::offset_of;

use ptx_parse::ast::{Address, Operand, OperandKind, StateSpace};

use super::mbarrier::complete_transactions;
use super::rounding::to_tf32;
use super::warpgroup::{CHUNK_BYTES, swizzle};
use super::{Form, atomic, effect, nothing, refused};
use crate::abi::TensorMap;
use crate::error::Result;
use crate::ir::*;
use crate::lower::Site;
use crate::syntax::DataType;

const CHUNK: Type = I32.vector(4);

macro_rules! forms {
    ($($rank:literal $tensor:literal),*) => {&[
        $(effect(
            concat!("cp.async.bulk.tensor ", $rank, " shared::cta|shared::cluster global [tile] mbarrier::complete_tx::bytes [L2::cache_hint]"),
            concat!("[], ", $tensor, ", [], ~b64@L2::cache_hint"),
            load,
        ),)*
        $(effect(
            concat!("cp.async.bulk.tensor ", $rank, " shared::cluster global [tile] mbarrier::complete_tx::bytes multicast::cluster [L2::cache_hint]"),
            concat!("[], ", $tensor, ", [], b16, ~b64@L2::cache_hint"),
            // This block is the cluster's first and only one.
            |s| s.when(s.unsigned(s.source(3), BOOL), || load(s)),
        ),)*
        $(effect(
            concat!("cp.async.bulk.tensor ", $rank, " global shared::cta [tile] bulk_group [L2::cache_hint]"),
            concat!($tensor, ", [], ~b64@L2::cache_hint"),
            store,
        ),)*
        $(effect(
            concat!("cp.reduce.async.bulk.tensor ", $rank, " global shared::cta add|min|max|inc|dec|$boolean [tile] bulk_group [L2::cache_hint]"),
            concat!($tensor, ", [], ~b64@L2::cache_hint"),
            reduce,
        ),)*
        $(nothing(
            concat!("cp.async.bulk.prefetch.tensor ", $rank, " L2 global [tile] [L2::cache_hint]"),
            concat!($tensor, ", b64@L2::cache_hint"),
            "It is advice to a cache.",
        ),)*
        refused("cp tensor", "cp.async.bulk.tensor mode", "only whole tiles are copied, and for one block"),
    ]};
}

pub const FORMS: &[Form] = forms!(
    "1d" "<[%d7,{%r0}]>",
    "2d" "<[%d7,{%r0,%r1}]>",
    "3d" "<[%d7,{%r0,%r1,%r2}]>",
    "4d" "<[%d7,{%r0,%r1,%r2,%r3}]>",
    "5d" "<[%d7,{%r0,%r1,%r2,%r3,%r4}]>"
);

/// A box of a tensor, and its place in shared memory.
struct Transfer<'b, 'f> {
    b: &'b Builder<'f>,
    map: Value,
    corner: Vec<Value>,
    shared: Value,
}

/// Sixteen bytes of a box.
struct Chunk {
    shared: Value,
    global: Value,
    /// Its signed offset in the tensor's row.
    position: Value,
    /// Zero if the row is outside the tensor.
    row_bytes: Value,
}

impl<'b, 'f> Transfer<'b, 'f> {
    fn new(s: &'b Site<'_, 'f>, tensor: usize, shared: usize) -> Result<Self> {
        // The form fixes the spaces, and a tile is the only mode.
        s.ignore(&["shared::cta", "tile"]);
        s.kernel.swizzles.set(true);
        let rank = s.pick(&[("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)]).unwrap_or(1);
        let fault = || s.malformed("expected a tensor map and coordinates, as in `[map, {x, y}]`");
        let OperandKind::Tuple(parts) = &s.operand(tensor)?.kind else { return Err(fault()) };
        let [Operand { kind: OperandKind::Symbol { name, .. }, span }, corner] = &parts[..] else {
            return Err(fault());
        };
        let map = Operand {
            kind: OperandKind::Address(Address { base: Some(name), offset: 0, unified: false }),
            span: *span,
        };
        let corner: Option<_> = s.read_vector(corner, DataType::U32, rank, false)?.into_iter().collect();
        Ok(Self {
            b: s,
            map: s.address_operand(&map, None, false)?,
            corner: corner.ok_or_else(fault)?,
            shared: s.address(s.pointer_in(shared, Some(StateSpace::Shared))?),
        })
    }

    /// An element of an array in the map, or with index 0, a plain field.
    fn field(&self, offset: usize, ty: Type, index: usize) -> Value {
        self.b.load(self.b.offset(self.map, offset + index * ty.bytes() as usize), ty, AccessKind::Plain)
    }

    /// Visits the box in the order of shared memory, and gives the bytes of its elements.
    fn each_chunk(&self, visit: &dyn Fn(&Chunk)) -> Value {
        let b = self.b;
        let axis = |axis: usize| Axis {
            start: self.corner[axis],
            size: self.field(offset_of!(TensorMap, sizes), I32, axis),
            stride: self.field(offset_of!(TensorMap, strides), I64, axis),
            count: self.field(offset_of!(TensorMap, counts), I32, axis),
            step: self.field(offset_of!(TensorMap, steps), I32, axis),
        };
        let (inner, outer): (_, Vec<_>) = (axis(0), (1..self.corner.len()).map(axis).collect());
        let mask = self.field(offset_of!(TensorMap, swizzle_mask), I32, 0);
        let width = b.mul(inner.count, b.unsigned(inner.stride, I32));
        // A row that is narrower than its swizzle is followed by a gap.
        let pitch = b.max(width, b.mul(b.add(mask, 1), CHUNK_BYTES), false);
        let [left, row_bytes] = [b.resize(inner.start, I64, true), b.unsigned(inner.size, I64)]
            .map(|elements| b.mul(elements, inner.stride));

        let pointer = b.pointer(self.field(offset_of!(TensorMap, address), I64, 0), Space::Global);
        each_row(b, &outer, Row { number: b.word(0), pointer, is_inside: b.boolean(true) }, &|row| {
            b.count_up(width, CHUNK_BYTES, |offset| {
                let address = b.add(self.shared, b.add(b.mul(row.number, pitch), offset));
                let position = b.add(left, b.unsigned(offset, I64));
                visit(&Chunk {
                    shared: b.pointer(swizzle(b, address, mask, 0), Space::Shared),
                    global: b.offset(row.pointer, position),
                    position,
                    row_bytes: b.select(row.is_inside, row_bytes, 0),
                });
            });
        });
        outer.iter().fold(width, |bytes, axis| b.mul(bytes, axis.count))
    }
}

struct Axis {
    start: Value,
    size: Value,
    stride: Value,
    count: Value,
    step: Value,
}

#[derive(Clone, Copy)]
struct Row {
    number: Value,
    pointer: Value,
    is_inside: Value,
}

fn each_row(b: &Builder, axes: &[Axis], row: Row, visit: &dyn Fn(Row)) {
    let Some((axis, inner)) = axes.split_last() else { return visit(row) };
    b.count_up(axis.count, 1, |index| {
        let coordinate = b.add(axis.start, b.mul(index, axis.step));
        let row = Row {
            number: b.add(b.mul(row.number, axis.count), index),
            pointer: b.offset(row.pointer, b.mul(b.unsigned(coordinate, I64), axis.stride)),
            is_inside: b.and(row.is_inside, b.ult(coordinate, axis.size)),
        };
        each_row(b, inner, row, visit);
    });
}

impl Chunk {
    fn has_inside(&self, b: &Builder, offset: Value) -> Value {
        b.ult(b.add(self.position, b.unsigned(offset, I64)), self.row_bytes)
    }

    /// Visits the offsets of the pieces that are inside the tensor.
    fn each_piece(&self, b: &Builder, bytes: u32, visit: impl FnOnce(Value)) {
        b.count_up(b.word(CHUNK_BYTES), bytes, |offset| b.when(self.has_inside(b, offset), || visit(offset)));
    }

    /// Copies what is inside the tensor. If that is not everything, `prepare` comes first.
    fn copy(&self, b: &Builder, to: Value, from: Value, prepare: impl FnOnce()) {
        let copy = |offset, ty| {
            b.store(b.offset(to, offset), b.load(b.offset(from, offset), ty, AccessKind::Plain), AccessKind::Plain)
        };
        // A box that starts in the middle of a chunk is undefined.
        let is_whole = b.and(self.has_inside(b, b.word(0)), self.has_inside(b, b.word(CHUNK_BYTES - 1)));
        b.when(is_whole, || copy(b.word(0), CHUNK));
        b.when(b.not(is_whole), || {
            prepare();
            b.when(self.has_inside(b, b.word(0)), || self.each_piece(b, 1, |offset| copy(offset, I8)));
        });
    }
}

fn load(s: &Site) -> Result<()> {
    let transfer = Transfer::new(s, 1, 0)?;
    let fill = s.vector(&[transfer.field(offset_of!(TensorMap, fill), I32, 0); 4]);
    let is_tf32 = s.eq(transfer.field(offset_of!(TensorMap, element), I32, 0), TensorMap::TF32);
    let bytes = transfer.each_chunk(&|chunk| {
        chunk.copy(s, chunk.shared, chunk.global, || s.store(chunk.shared, fill, AccessKind::Plain));
        let round = |offset| {
            let element = s.offset(chunk.shared, offset);
            let rounded = to_tf32(s, s.load(element, F32, AccessKind::Plain), Some(Rounding::Nearest));
            s.store(element, rounded, AccessKind::Plain);
        };
        s.when(is_tf32, || chunk.each_piece(s, F32.bytes(), round));
    });
    complete_transactions(s, s.pointer_in(2, Some(StateSpace::Shared))?, bytes);
    Ok(())
}

fn store(s: &Site) -> Result<()> {
    Transfer::new(s, 0, 1)?.each_chunk(&|chunk| chunk.copy(s, chunk.global, chunk.shared, || ()));
    Ok(())
}

/// The type is the map's. With one that the operation does not have, the kernel traps.
fn reduce(s: &Site) -> Result<()> {
    let transfer = Transfer::new(s, 0, 1)?;
    let types = match () {
        () if s.has("add") => "u32 s32 u64 f32 f16 bf16",
        () if s.has("min") || s.has("max") => "u32 s32 u64 s64 f16 bf16",
        () if s.has("inc") || s.has("dec") => "u32",
        () => "u32 s32 u64 s64",
    };
    let element = transfer.field(offset_of!(TensorMap, element), I32, 0);
    let known = (0u32..).map_while(|code| Some((code, TensorMap::element_type(code)?)));
    let allowed = known.filter(|(_, ty)| types.split(' ').any(|name| name == ty.name));
    let cases: Vec<_> = allowed.map(|(code, ty)| (s.eq(element, code), ty)).collect();
    super::control::trap_if(s, cases.iter().fold(s.boolean(true), |none, case| s.and(none, s.not(case.0))));
    transfer.each_chunk(&|chunk| {
        for &(is_this_type, ty) in &cases {
            let combine = |offset| {
                let operand = s.load(s.offset(chunk.shared, offset), ty.storage(), AccessKind::Plain);
                atomic::apply(s, ty, s.offset(chunk.global, offset), operand, (Order::Relaxed, Scope::Device));
            };
            s.when(is_this_type, || chunk.each_piece(s, ty.bits / 8, combine));
        }
    });
    Ok(())
}
