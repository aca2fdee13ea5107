//! The micro-operations that load, store and run atomics.
//!
//! Each tries to serve the whole wave from one allocation, and otherwise goes lane by lane, which is also
//! where faults are found. Operands: `src[0]` is the vector address and `src[1]` the scalar one; `dst` is
//! the data of a load or a store. An atomic takes its data from `src[2]` and its second value from `flags`.

use super::fault::Cause;
use super::memory::{Memory, PRIVATE_APERTURE, SHARED_APERTURE};
use super::op::{Handlers, Op, Outcome, handler};
use super::simd::Simd;
use super::transfer::{Span, transfer};
use super::wave::{Slot, Source, Wave};
use super::{Row, lanes, row_of};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Space {
    /// A 64-bit scalar base and a 32-bit offset for each lane.
    #[default]
    GlobalOffset,
    /// A 64-bit address for each lane.
    Global,
    Flat,
    Lds,
    Scratch,
}

#[derive(Clone, Copy, Default)]
pub struct Access {
    pub space: Space,
    pub bytes: u8,
    pub store: bool,
    /// Bypasses the caches.
    pub coherent: bool,
    /// An atomic that PCIe has.
    pub crosses_pcie: bool,
}

impl Access {
    pub fn handlers(self) -> Handlers {
        match self.space {
            Space::GlobalOffset => handler!(<S> |wave, op, memory| {
                let base = wave.get_pair(op.src[1]);
                global::<S>(wave, op, memory, base)?
            }),
            Space::Global | Space::Flat => handler!(<S> |wave, op, memory| addressed::<S>(wave, op, memory)?),
            Space::Lds => handler!(<S> |wave, op, memory| lds::<S>(wave, op, memory)?),
            Space::Scratch => handler!(<S> |wave, op, memory| scratch::<S>(wave, op, memory)?),
        }
    }
}

fn displacement(op: &Op) -> u64 {
    op.immediate as i32 as u64
}

/// Moves the data if every active lane's offset is in `lowest..=highest`.
///
/// # Safety
/// At each such offset from `base`, the access's bytes must be mapped, and writable for a store.
#[inline(always)]
unsafe fn try_wave<S: Simd>(wave: &mut Wave, op: &Op, base: *mut u8, offsets: &Row, lowest: u32, highest: u32) -> bool {
    let (mask, bytes) = (wave.get(Slot::EXEC), u32::from(op.access.bytes));
    if mask & !S::lanes_where(|lane| offsets[lane].wrapping_sub(lowest) <= highest - lowest) != 0 {
        return false;
    }
    let in_step = S::lanes_where(|lane| offsets[lane] == offsets[0].wrapping_add(lane as u32 * bytes));
    let dense = mask & in_step == !0 && offsets[0] < offsets[31];
    // SAFETY: every active lane is within the caller's bounds, and dense lanes leave no gaps.
    unsafe {
        if dense && bytes == 4 {
            let (place, data) = (base.wrapping_add(offsets[0] as usize).cast::<Row>(), wave.row_mut(op.dst));
            if op.access.store { place.write_unaligned(*data) } else { *data = place.read_unaligned() }
        } else {
            transfer::<S>(&Span { base, offsets, mask, dense }, wave.rows_mut(op.dst), bytes as u8, op.access.store);
        }
    }
    true
}

#[inline(always)]
fn global<S: Simd>(wave: &mut Wave, op: &Op, memory: &mut Memory, base: u64) -> Outcome {
    let Some(first) = lanes(wave.get(Slot::EXEC)).next() else { return Ok(()) };
    let (base, offsets) = (base.wrapping_add(displacement(op)), *wave.row(op.src[0]));
    if memory.stale.is_none()
        && let Ok(window) = memory.window(op, base.wrapping_add(offsets[first].into()))
        && (window.writable || !op.access.store)
    {
        let start = window.start.wrapping_sub(base) as i64;
        let (lowest, highest) = (start.max(0), (start + window.len as i64 - i64::from(op.access.bytes)));
        let (pointer, highest) = (window.pointer(base), highest.min(u32::MAX.into()));
        // SAFETY: those offsets are the window's, which `memory` keeps mapped.
        if lowest <= highest && unsafe { try_wave::<S>(wave, op, pointer, &offsets, lowest as u32, highest as u32) } {
            if op.access.coherent && !op.access.store {
                wave.note_poll(offsets[first].rotate_left(16) ^ wave.row(op.dst)[first]);
            }
            return Ok(());
        }
    }
    lane_by_lane(wave, op, memory)
}

#[inline(always)]
fn addressed<S: Simd>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Outcome {
    let mask = wave.get(Slot::EXEC);
    let Some(first) = lanes(mask).next() else { return Ok(()) };
    let upper = &wave.rows(op.src[0])[1];
    let shared = upper[first];
    if mask & !S::lanes_where(|lane| upper[lane] == shared) != 0 {
        return lane_by_lane(wave, op, memory);
    }
    match shared {
        SHARED_APERTURE if op.access.space == Space::Flat => lds::<S>(wave, op, memory),
        PRIVATE_APERTURE if op.access.space == Space::Flat => scratch::<S>(wave, op, memory),
        _ => global::<S>(wave, op, memory, u64::from(shared) << 32),
    }
}

#[inline(always)]
fn lds<S: Simd>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Outcome {
    let addresses = wave.row(op.src[0]);
    let offsets = row_of(|lane| addresses[lane].wrapping_add(op.immediate));
    if let Some(highest) = (memory.lds_size as u32).checked_sub(op.access.bytes.into())
        // SAFETY: those offsets lie in the workgroup's LDS.
        && unsafe { try_wave::<S>(wave, op, memory.lds_base(), &offsets, 0, highest) }
    {
        return Ok(());
    }
    lane_by_lane(wave, op, memory)
}

#[inline(always)]
fn scratch<S: Simd>(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Outcome {
    let (mask, bytes) = (wave.get(Slot::EXEC), usize::from(op.access.bytes));
    let Some(first) = lanes(mask).next() else { return Ok(()) };
    let offsets = wave.row(op.src[0]);
    let uniform = mask & !S::lanes_where(|lane| offsets[lane] == offsets[first]) == 0;
    let address = offsets[first].wrapping_add(wave.get(op.src[1])).wrapping_add(op.immediate);
    if !uniform || !(address as usize | bytes).is_multiple_of(4) || memory.reach_scratch(wave, address, bytes).is_err()
    {
        return lane_by_lane(wave, op, memory);
    }
    for word in 0..bytes / 4 {
        let index = address as usize / 4 + word;
        if op.access.store {
            let data = wave.rows_mut(op.dst)[word];
            S::store(&mut wave.scratch[index], &data, mask);
        } else {
            let data = wave.scratch[index];
            S::store(&mut wave.rows_mut(op.dst)[word], &data, mask);
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Address {
    Global(u64),
    Lds(u32),
    Scratch(u32),
}

#[inline(always)]
fn address(wave: &Wave, op: &Op, lane: usize) -> Address {
    let (low, high) = (wave.rows(op.src[0])[0][lane], wave.rows(op.src[0])[1][lane]);
    let global = |base: u64| Address::Global(base.wrapping_add(low.into()).wrapping_add(displacement(op)));
    match (op.access.space, high) {
        (Space::Lds, _) | (Space::Flat, SHARED_APERTURE) => Address::Lds(low.wrapping_add(op.immediate)),
        (Space::Scratch, _) | (Space::Flat, PRIVATE_APERTURE) => {
            Address::Scratch(low.wrapping_add(wave.get(op.src[1])).wrapping_add(op.immediate))
        }
        (Space::GlobalOffset, _) => global(wave.get_pair(op.src[1])),
        (Space::Global | Space::Flat, _) => global(u64::from(high) << 32),
    }
}

#[inline(never)]
fn lane_by_lane(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Outcome {
    let (bytes, mask) = (usize::from(op.access.bytes), wave.get(Slot::EXEC));
    let mut digest = 0;
    for lane in lanes(mask) {
        let mut words = [[0; 4]; 4];
        if op.access.store {
            words = std::array::from_fn(|word| wave.rows_mut(op.dst)[word][lane].to_le_bytes());
        }
        digest = wave.row(op.src[0])[lane].rotate_left(16);
        move_lane(wave, op, memory, lane, &mut words.as_flattened_mut()[..bytes])
            .map_err(|cause| memory.raise(op, Some(lane), cause))?;
        if !op.access.store {
            for (row, word) in wave.rows_mut(op.dst).iter_mut().zip(words).take(bytes.div_ceil(4)) {
                row[lane] = u32::from_le_bytes(word);
            }
            digest ^= u32::from_le_bytes(words[0]);
        }
    }
    if op.access.coherent && !op.access.store {
        wave.note_poll(digest);
    }
    Ok(())
}

#[inline(always)]
fn move_lane(wave: &mut Wave, op: &Op, memory: &mut Memory, lane: usize, data: &mut [u8]) -> Result<(), Cause> {
    let store = op.access.store;
    match address(wave, op, lane) {
        Address::Global(address) if store => memory.write_global(op, address, data)?,
        Address::Global(address) => memory.read_global(op, address, data, false)?,
        Address::Lds(address) => match memory.lds(address, data.len())? {
            Some(bytes) if store => bytes.copy_from_slice(data),
            Some(bytes) => data.copy_from_slice(bytes),
            None => {}
        },
        Address::Scratch(address) => {
            memory.reach_scratch(wave, address, data.len())?;
            if (address as usize | data.len()).is_multiple_of(4) {
                for (word, row) in data.as_chunks_mut().0.iter_mut().zip(&mut wave.scratch[address as usize / 4..]) {
                    if store { row[lane] = u32::from_le_bytes(*word) } else { *word = row[lane].to_le_bytes() }
                }
                return Ok(());
            }
            for (byte, at) in data.iter_mut().zip(address as usize..) {
                let word = &mut wave.scratch[at / 4][lane];
                let mut bytes = word.to_le_bytes();
                std::mem::swap(byte, &mut bytes[at % 4]);
                if store {
                    *word = u32::from_le_bytes(bytes);
                }
            }
        }
    }
    Ok(())
}

/// The kernel maps the old value, the data and the second value to the new one.
pub const ATOMIC: Handlers = handler!(|wave, op, memory| atomic(wave, op, memory)?);

fn atomic(wave: &mut Wave, op: &Op, memory: &mut Memory) -> Outcome {
    let Some(kernel) = op.kernel else { return Ok(()) };
    let (bytes, mut pending) = (usize::from(op.access.bytes), wave.get(Slot::EXEC));
    let mut digest = 0;
    while let Some(first) = lanes(pending).next() {
        // Neighbouring lanes with one address take their turns within one atomic step.
        let place = address(wave, op, first);
        let turns = lanes(pending & (pending - 1)).take_while(|&lane| address(wave, op, lane) == place);
        let turns = turns.fold(1 << first, |turns, lane| turns | 1 << lane);
        let mut seen = [0; 32];
        let mut change = |old: u64| {
            lanes(turns).fold(old, |old, lane| {
                let pair =
                    |source: Source| u64::from(wave.rows(source)[1][lane]) << 32 | u64::from(wave.row(source)[lane]);
                seen[lane] = old;
                (kernel.lane)(old, pair(op.src[2]), pair(op.flags.into()), 0).0
            })
        };
        let done = match place {
            Address::Global(address) => memory.update_global(op, address, change).map(drop),
            Address::Lds(address) if !(address as usize).is_multiple_of(bytes) => {
                Err(Cause::Other(format!("misaligned atomic at {address:#x} in shared memory (LDS)")))
            }
            Address::Lds(address) => memory.lds(address, bytes).map(|cell| match cell {
                Some(cell @ &mut [a, b, c, d]) => {
                    cell.copy_from_slice(&(change(u32::from_le_bytes([a, b, c, d]).into()) as u32).to_le_bytes());
                }
                Some(cell) => cell.first_chunk_mut().into_iter().for_each(|cell| {
                    *cell = change(u64::from_le_bytes(*cell)).to_le_bytes();
                }),
                None => {}
            }),
            Address::Scratch(_) => Err(Cause::Other("atomic on private memory (scratch), which has none".into())),
        };
        done.map_err(|cause| memory.raise(op, Some(first), cause))?;
        digest = wave.row(op.src[0])[first].rotate_left(16) ^ seen[first] as u32;
        for lane in lanes(turns) {
            for word in 0..bytes / 4 {
                wave.rows_mut(op.dst)[word][lane] = (seen[lane] >> (32 * word)) as u32;
            }
        }
        pending &= !turns;
    }
    if op.access.coherent {
        wave.note_poll(digest);
    }
    Ok(())
}

/// `src[0]` is the base address and `src[1]` an offset.
pub const SCALAR_LOAD: Handlers = handler!(|wave, op, memory| {
    let offset = u64::from(wave.get(op.src[1])).wrapping_add(displacement(op));
    let (address, bytes) = (wave.get_pair(op.src[0]).wrapping_add(offset) & !3, usize::from(op.access.bytes));
    match memory.window(op, address) {
        Ok(window) if address - window.start + bytes as u64 <= window.len && memory.stale.is_none() => {
            let registers = wave.row_mut(op.dst).as_mut_ptr().cast();
            // SAFETY: the bytes are in the window, which `memory` keeps mapped, and a row holds the widest load.
            unsafe { super::transfer::copy_untorn(window.pointer(address), registers, bytes) }
        }
        _ => checked_scalar_load(wave, op, memory, address)?,
    }
});

#[inline(never)]
fn checked_scalar_load(wave: &mut Wave, op: &Op, memory: &mut Memory, address: u64) -> Outcome {
    let mut words = super::GARBAGE.map(u32::to_le_bytes);
    let words = &mut words[..usize::from(op.access.bytes / 4)];
    memory.read_global(op, address, words.as_flattened_mut(), true).map_err(|cause| memory.raise(op, None, cause))?;
    for (register, word) in wave.row_mut(op.dst).iter_mut().zip(words) {
        *register = u32::from_le_bytes(*word);
    }
    Ok(())
}
