//! Copies to, from and between arrays.
//!
//! HIP's kernels serve where the array's GPU can reach the other end in whole texels. Other copies go in pieces
//! through pinned memory, and wait.

use std::sync::Arc;

use hip_backend::hip::{self, End, Rows};
use parking_lot::Mutex;

use super::{Copy, Side, do_3d, start_3d};
use crate::abi::constants::memory_type::{ARRAY, HOST};
use crate::abi::{In, Memcpy3d, Side3d};
use crate::error::{Result, require};
use crate::image::array::{ARRAYS, CudaArray};
use crate::memory::{internal, registry};
use crate::stream::Stream;

/// It holds several of the longest rows.
const STAGE_BYTES: u64 = 4 << 20;

/// They are kept, because freeing one would wait for every stream.
static SPARE_STAGES: Mutex<Vec<hip::Memory>> = Mutex::new(Vec::new());

/// The first coordinate counts bytes.
#[derive(Clone)]
pub struct Corner {
    array: Arc<CudaArray>,
    origin: [u64; 3],
}

impl Corner {
    /// Nothing if this side is not an array.
    pub fn checked(side: &Side3d, copy: &Memcpy3d) -> Result<Option<Self>> {
        if side.memory_type != ARRAY {
            return Ok(None);
        }
        let corner = Self { array: ARRAYS.get(side.array)?, origin: [side.x_bytes, side.y, side.z] };
        let (mut ends, texel) = (corner.array.descriptor.extent(), corner.texel_bytes());
        ends[0] *= texel;
        let fits = |axis: usize| corner.origin[axis].saturating_add(extent_of(copy)[axis]) <= ends[axis];
        require(side.level == 0 && side.x_bytes.is_multiple_of(texel) && copy.row_bytes.is_multiple_of(texel))?;
        require((0..3).all(fits)).map(|()| Some(corner))
    }

    fn texel_bytes(&self) -> u64 {
        self.array.format.bytes().into()
    }

    fn at(&self, row: u64, slice: u64) -> End<'_> {
        let [x, y, z] = self.origin;
        End::Array { array: &self.array.hip, origin: [x, y + row, z + slice] }
    }
}

fn extent_of(copy: &Memcpy3d) -> [u64; 3] {
    [copy.row_bytes, copy.rows, copy.slices]
}

impl Side {
    /// The pitches are always given, since HIP's defaults are wrong for arrays.
    fn as_end(&self, [row_bytes, rows, slices]: [u64; 3]) -> End<'static> {
        let pitch = if rows * slices == 1 { row_bytes } else { self.pitch };
        let rows_per_slice = if slices == 1 { rows } else { self.slice_pitch / pitch };
        End::Memory { rows: Rows { address: self.address, pitch }, rows_per_slice }
    }

    fn is_within_reach_of(&self, corner: &Corner, [row_bytes, rows, slices]: [u64; 3]) -> bool {
        let bytes = (slices - 1) * self.slice_pitch + (rows - 1) * self.pitch + row_bytes;
        let is_aligned =
            (self.address | if rows * slices == 1 { 0 } else { self.pitch }).is_multiple_of(corner.texel_bytes());
        let is_near = |place: registry::Place| {
            // HIP rounds the offset in the allocation, whose start need not be aligned if it is registered memory.
            place.offset.is_multiple_of(corner.texel_bytes())
                && bytes <= place.bytes_left()
                && (self.is_on_host || place.allocation.device == corner.array.device)
        };
        is_aligned && !self.is_pageable && !self.is_managed && registry::find(self.address).is_some_and(is_near)
    }
}

impl Copy {
    pub(super) fn run_with_arrays(&self, stream: &Stream) -> Result {
        let extent = extent_of(&self.description);
        let ends = match &self.arrays {
            [Some(to), Some(from)] if to.texel_bytes() == from.texel_bytes() => Some((to.at(0, 0), from.at(0, 0))),
            [Some(to), None] if self.from.is_within_reach_of(to, extent) => {
                Some((to.at(0, 0), self.from.as_end(extent)))
            }
            [None, Some(from)] if self.to.is_within_reach_of(from, extent) => {
                Some((self.to.as_end(extent), from.at(0, 0)))
            }
            _ => None,
        };
        let is_local = self.arrays.iter().flatten().all(|corner| corner.array.device == stream.context.device);
        if let Some((to, from)) = ends.filter(|_| is_local) {
            // SAFETY: both ends were checked, and freeing either waits for this.
            return Ok(unsafe { stream.queue.hip.copy_texels(to, from, extent) }?);
        }

        let spare = SPARE_STAGES.lock().pop();
        let stage = spare.map_or_else(|| hip::Memory::pinned(stream.context.device.hip, STAGE_BYTES), Ok)?;
        let outcome = stream.wait().and_then(|()| self.run_in_pieces(stream, stage.host_address()));
        SPARE_STAGES.lock().push(stage);
        outcome
    }

    fn run_in_pieces(&self, stream: &Stream, stage: u64) -> Result {
        let [row_bytes, rows, slices] = extent_of(&self.description);
        let most_rows = (STAGE_BYTES / row_bytes).min(rows);
        let most_slices = (STAGE_BYTES / (row_bytes * rows)).max(1);
        for slice in (0..slices).step_by(most_slices as usize) {
            for row in (0..rows).step_by(most_rows as usize) {
                let (rows, slices) = (most_rows.min(rows - row), most_slices.min(slices - slice));
                let staged = Side {
                    address: stage,
                    pitch: row_bytes,
                    slice_pitch: row_bytes * rows,
                    is_on_host: true,
                    ..Side::default()
                };
                let piece = Piece { stream, staged, row, slice, extent: [row_bytes, rows, slices] };
                piece.exchange(self.arrays[1].as_ref(), self.from, true)?;
                piece.exchange(self.arrays[0].as_ref(), self.to, false)?;
            }
        }
        Ok(())
    }
}

/// A part of a copy that fits the stage.
struct Piece<'a> {
    stream: &'a Stream,
    staged: Side,
    row: u64,
    slice: u64,
    extent: [u64; 3],
}

impl Piece<'_> {
    /// Moves it between the stage and an array, or else `side`, and waits.
    fn exchange(&self, corner: Option<&Corner>, side: Side, fills_stage: bool) -> Result {
        fn in_order<T>(staged: T, other: T, fills_stage: bool) -> (T, T) {
            if fills_stage { (staged, other) } else { (other, staged) }
        }
        let Self { stream, staged, row, slice, extent: extent @ [row_bytes, rows, slices] } = *self;
        if let Some(corner) = corner {
            let (to, from) = in_order(staged.as_end(extent), corner.at(row, slice), fills_stage);
            // SAFETY: the array's part was checked, the piece fits the stage, and both outlive the wait.
            let copy = |queue: &hip::Stream| unsafe { queue.copy_texels(to, from, extent) };
            if corner.array.device != stream.context.device {
                return internal::finish(corner.array.device, copy);
            }
            copy(&stream.queue.hip)?;
        } else {
            let (to, from) =
                in_order(staged, Side { address: side.rows_from(slice, row, 0).address, ..side }, fills_stage);
            let description = Memcpy3d { row_bytes, rows, slices, ..Memcpy3d::default() };
            let copy = Copy { description, to, from, arrays: [None, None] };
            (0..slices).try_for_each(|slice| copy.run_slice(stream, slice))?;
        }
        stream.wait()
    }
}

/// A run of bytes in the first row of an array.
fn in_array(array: &CudaArray, x_bytes: u64) -> Side3d {
    Side3d { memory_type: ARRAY, array: array.handle, x_bytes, ..Side3d::default() }
}

fn in_memory(memory_type: u32, address: u64) -> Side3d {
    super::linear(memory_type, address, HOST, 0, 0).to
}

fn one_row(to: Side3d, from: Side3d, row_bytes: u64) -> In<Memcpy3d> {
    In(Memcpy3d { to, from, row_bytes, rows: 1, slices: 1 })
}

pub fn do_between(to: Arc<CudaArray>, to_offset: u64, from: Arc<CudaArray>, from_offset: u64, bytes: u64) -> Result {
    do_3d(one_row(in_array(&to, to_offset), in_array(&from, from_offset), bytes))
}

pub fn do_into<const FROM: u32>(to: Arc<CudaArray>, offset: u64, from: u64, bytes: u64) -> Result {
    do_3d(one_row(in_array(&to, offset), in_memory(FROM, from), bytes))
}

pub fn do_out_of<const TO: u32>(to: u64, from: Arc<CudaArray>, offset: u64, bytes: u64) -> Result {
    do_3d(one_row(in_memory(TO, to), in_array(&from, offset), bytes))
}

pub fn start_into(to: Arc<CudaArray>, offset: u64, from: u64, bytes: u64, stream: Stream) -> Result {
    start_3d(one_row(in_array(&to, offset), in_memory(HOST, from), bytes), stream)
}

pub fn start_out_of(to: u64, from: Arc<CudaArray>, offset: u64, bytes: u64, stream: Stream) -> Result {
    start_3d(one_row(in_memory(HOST, to), in_array(&from, offset), bytes), stream)
}
