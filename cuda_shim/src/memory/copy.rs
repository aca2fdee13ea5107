//! Every copy is described as a 3-D one, checked once, and then run or captured.

pub mod arrays;

use std::sync::Arc;

use hip_backend::hip::Rows;

use super::{registry, staging};
use crate::abi::constants::memory_type::{ARRAY, DEVICE, HOST, UNIFIED};
use crate::abi::{Code, In, Memcpy2d, Memcpy3d, Side2d, Side3d};
use crate::context::{Context, peers};
use crate::error::{Result, require};
use crate::stream::{Operation, Stream};

#[derive(Clone)]
pub struct Copy {
    pub description: Memcpy3d,
    to: Side,
    from: Side,
    /// Of `to` and of `from`. A side that has one is otherwise empty.
    arrays: [Option<arrays::Corner>; 2],
}

#[derive(Clone, Copy, Default)]
struct Side {
    address: u64,
    pitch: u64,
    slice_pitch: u64,
    is_pageable: bool,
    is_on_host: bool,
    is_managed: bool,
    /// The ordinal of the device that holds it.
    device: Option<i32>,
}

impl Side {
    fn checked(side: &Side3d, copy: &Memcpy3d) -> Result<Self> {
        let base = match side.memory_type {
            HOST => side.host,
            DEVICE | UNIFIED => side.device,
            ARRAY => return Ok(Self::default()),
            _ => return Err(Code::INVALID_VALUE.into()),
        };
        let [x, y, z, pitch, height, row_bytes, rows, slices] =
            [side.x_bytes, side.y, side.z, side.pitch, side.height, copy.row_bytes, copy.rows, copy.slices]
                .map(u128::from);
        require(base != 0 && [x, y, z, pitch, height, row_bytes, rows, slices].iter().all(|&number| number < 1 << 42))?;
        require(rows * slices == 1 || pitch >= x + row_bytes)?;
        require(slices == 1 || height >= y + rows)?;
        let start = u128::from(base) + (z * height + y) * pitch + x;
        let bytes = ((slices - 1) * height + rows - 1) * pitch + row_bytes;
        require(start + bytes < 1 << 64)?;

        let (address, slice_pitch) = (start as u64, (height * pitch) as u64);
        if side.memory_type != DEVICE && registry::find(address).is_none() {
            return Ok(Self {
                address,
                pitch: side.pitch,
                slice_pitch,
                is_pageable: true,
                is_on_host: true,
                is_managed: false,
                device: None,
            });
        }
        let allocation = registry::range(address, bytes as u64)?.allocation;
        let (is_on_host, is_managed) = (allocation.host_address != 0, allocation.is_managed());
        let device = (!is_on_host).then_some(allocation.device.ordinal);
        Ok(Self { address, pitch: side.pitch, slice_pitch, is_pageable: false, is_on_host, is_managed, device })
    }

    fn rows_from(&self, slice: u64, row: u64, byte: u64) -> Rows {
        Rows { address: self.address + slice * self.slice_pitch + row * self.pitch + byte, pitch: self.pitch }
    }
}

impl Copy {
    pub fn new(description: Memcpy3d) -> Result<Self> {
        let side = |side| if is_empty(&description) { Ok(Side::default()) } else { Side::checked(side, &description) };
        let corner = |side| if is_empty(&description) { Ok(None) } else { arrays::Corner::checked(side, &description) };
        let arrays = [corner(&description.to)?, corner(&description.from)?];
        Ok(Self { description, to: side(&description.to)?, from: side(&description.from)?, arrays })
    }

    pub fn run(&self, stream: &Stream) -> Result {
        if is_empty(&self.description) {
            return Ok(());
        }
        if self.arrays.iter().any(Option::is_some) {
            return self.run_with_arrays(stream);
        }
        let (to, from) = (self.to, self.from);
        let (has_pageable, is_on_host) = (to.is_pageable || from.is_pageable, to.is_on_host && from.is_on_host);
        if is_on_host && !has_pageable && (to.is_managed || from.is_managed) {
            return self.run_as_host_function(stream);
        }
        // HIP blocks in these cases, and the caller may reuse its memory as soon as this returns.
        let must_wait = has_pageable || is_on_host;
        if must_wait {
            stream.wait()?;
        }
        (0..self.description.slices).try_for_each(|slice| self.run_slice(stream, slice))?;
        if must_wait { stream.wait() } else { Ok(()) }
    }

    /// Managed memory is host memory to HIP, which would block where CUDA does not.
    fn run_as_host_function(&self, stream: &Stream) -> Result {
        let Self { to, from, description: Memcpy3d { row_bytes, rows, slices, .. }, .. } = *self;
        let on_host = |side: Side| {
            let place = registry::place(side.address)?;
            Result::Ok(Side { address: place.allocation.host_address + place.offset, ..side })
        };
        let (to, from) = (on_host(to)?, on_host(from)?);
        stream.call(move |state| {
            for (slice, row) in
                (0..slices * rows).filter(|_| state == Code::SUCCESS).map(|index| (index / rows, index % rows))
            {
                let [to, from] = [to, from].map(|side| side.rows_from(slice, row, 0).address as *mut u8);
                // SAFETY: both ranges were checked against the registry, and freeing either waits for this.
                unsafe { to.copy_from(from, row_bytes as usize) };
            }
        })
    }

    /// Starts a small upload without waiting, if it can. A graph must instead read its source when it runs.
    fn try_staged(&self, stream: &Stream) -> Result<bool> {
        let (Memcpy3d { row_bytes: bytes, rows, slices, .. }, to) = (self.description, self.to.address);
        let is_small_upload =
            self.from.is_pageable && !self.to.is_on_host && rows * slices == 1 && bytes <= staging::BUFFER_BYTES;
        if !is_small_upload
            || self.arrays[0].is_some()
            || registry::piece_bytes(to, bytes) < bytes
            || stream.capture_for_work()?.is_some()
        {
            return Ok(false);
        }
        // SAFETY: the destination was checked against the registry. The caller vouches for the source.
        unsafe { staging::upload(stream, to, self.from.address, bytes) }
    }

    fn run_slice(&self, stream: &Stream, slice: u64) -> Result {
        let Memcpy3d { row_bytes, rows, .. } = self.description;
        // SAFETY: CUDA's memory was checked against the registry. The caller vouches for pageable memory.
        let copy = |row, byte, bytes, rows| unsafe {
            stream.queue.hip.copy(
                self.to.rows_from(slice, row, byte),
                self.from.rows_from(slice, row, byte),
                bytes,
                rows,
            )
        };
        let is_whole = |side: &Side| {
            let bytes = (rows - 1) * side.pitch + row_bytes;
            // Only a linear copy gets a way round through the host where one device cannot reach another.
            let is_linear = self.to.pitch == row_bytes && self.from.pitch == row_bytes;
            let is_foreign =
                !is_linear && side.device.is_some_and(|owner| !peers::reaches(stream.context.device, owner));
            !is_foreign && registry::piece_bytes(side.rows_from(slice, 0, 0).address, bytes) == bytes
        };
        if is_whole(&self.to) && is_whole(&self.from) {
            return Ok(copy(0, 0, row_bytes, rows)?);
        }
        for row in 0..rows {
            let mut done = 0;
            while done < row_bytes {
                let limit = |bytes, side: &Side| registry::piece_bytes(side.rows_from(slice, row, done).address, bytes);
                let bytes = [&self.to, &self.from].into_iter().fold(row_bytes - done, limit);
                copy(row, done, bytes, 1)?;
                done += bytes;
            }
        }
        Ok(())
    }
}

fn is_empty(copy: &Memcpy3d) -> bool {
    copy.row_bytes == 0 || copy.rows == 0 || copy.slices == 0
}

pub(super) fn linear(to_type: u32, to: u64, from_type: u32, from: u64, bytes: u64) -> Memcpy3d {
    let side = |memory_type, address| {
        let (host, device) = if memory_type == HOST { (address, 0) } else { (0, address) };
        Side3d { memory_type, host, device, ..Side3d::default() }
    };
    Memcpy3d { to: side(to_type, to), from: side(from_type, from), row_bytes: bytes, rows: 1, slices: 1 }
}

fn flat(copy: Memcpy2d) -> Memcpy3d {
    let side = |Side2d { x_bytes, y, memory_type, host, device, array, pitch }| Side3d {
        x_bytes,
        y,
        memory_type,
        host,
        device,
        array,
        pitch,
        ..Side3d::default()
    };
    Memcpy3d { to: side(copy.to), from: side(copy.from), row_bytes: copy.row_bytes, rows: copy.rows, slices: 1 }
}

pub fn start_3d(In(description): In<Memcpy3d>, stream: Stream) -> Result {
    let copy = Copy::new(description)?;
    if copy.try_staged(&stream)? { Ok(()) } else { stream.submit(Operation::Copy(copy)) }
}

/// As in CUDA, the host does not wait for a copy within the device.
pub fn do_3d(In(description): In<Memcpy3d>) -> Result {
    let (copy, stream) = (Copy::new(description)?, Stream::default()?);
    let must_wait = copy.to.is_on_host || copy.from.is_on_host;
    stream.forbid_capture()?;
    copy.run(&stream)?;
    if must_wait { stream.wait() } else { Ok(()) }
}

pub fn start_2d(In(copy): In<Memcpy2d>, stream: Stream) -> Result {
    start_3d(In(flat(copy)), stream)
}

pub fn do_2d(In(copy): In<Memcpy2d>) -> Result {
    do_3d(In(flat(copy)))
}

pub fn start<const TO: u32, const FROM: u32>(to: u64, from: u64, bytes: u64, stream: Stream) -> Result {
    start_3d(In(linear(TO, to, FROM, from, bytes)), stream)
}

pub fn do_linear<const TO: u32, const FROM: u32>(to: u64, from: u64, bytes: u64) -> Result {
    do_3d(In(linear(TO, to, FROM, from, bytes)))
}

pub fn start_peer(
    to: u64,
    _: Option<Arc<Context>>,
    from: u64,
    _: Option<Arc<Context>>,
    bytes: u64,
    stream: Stream,
) -> Result {
    start::<DEVICE, DEVICE>(to, from, bytes, stream)
}

/// It is ordered after the work of both contexts, and before their later work.
pub fn do_peer(
    to: u64,
    to_context: Option<Arc<Context>>,
    from: u64,
    from_context: Option<Arc<Context>>,
    bytes: u64,
) -> Result {
    [to_context, from_context].into_iter().flatten().try_for_each(|context| context.wait_for_all())?;
    do_linear::<DEVICE, DEVICE>(to, from, bytes)?;
    Stream::default()?.wait()
}

pub fn do_peer_3d(In(description): In<Memcpy3d>) -> Result {
    let contexts = [description.to.context, description.from.context].into_iter().filter(|&handle| handle != 0);
    contexts.map(Context::from_handle).try_for_each(|context| context?.wait_for_all())?;
    do_3d(In(description))?;
    Stream::default()?.wait()
}
