//! Tensor maps, which tell a kernel how to copy boxes of a tensor.

use jit::abi::TensorMap;

use crate::abi::error::{Result, require, unsupported};
use crate::abi::{Array, Out, OutArray};

const _: () = assert!(size_of::<TensorMap>() == 128);

const ALIGNMENT: u64 = 16;
const MAX_RANK: usize = 5;
const MIN_INTERLEAVED_RANK: usize = 3;
/// The last values of the enumerations.
const LAST_TYPE: u32 = 15;
const LAST_INTERLEAVE: u32 = 2;
const LAST_SWIZZLE: u32 = 6;
const LAST_PROMOTION: u32 = 3;
const SWIZZLE_128_BYTES: u32 = 3;
/// A NaN as every float type.
const NAN_FILL: u32 = 0x7ff7_7ff7;

fn checked(map: OutArray<TensorMap>, address: u64) -> Result<Out<TensorMap>> {
    require(map.address().is_multiple_of(64) && address.is_multiple_of(ALIGNMENT))?;
    // SAFETY: the caller has room for this item.
    unsafe { map.item(0) }
}

#[expect(clippy::too_many_arguments, reason = "they are CUDA's")]
pub fn encode_tiled(
    map: OutArray<TensorMap>,
    element: u32,
    rank: u32,
    address: u64,
    sizes: Array<u64>,
    strides: Array<u64>,
    extents: Array<u32>,
    steps: Array<u32>,
    interleave: u32,
    swizzle: u32,
    promotion: u32,
    fill: u32,
) -> Result {
    let (map, rank) = (checked(map, address)?, rank as usize);
    require((1..=MAX_RANK).contains(&rank) && element <= LAST_TYPE && interleave <= LAST_INTERLEAVE)?;
    require(swizzle <= LAST_SWIZZLE && promotion <= LAST_PROMOTION && fill <= 1)?;
    // SAFETY: the caller gives this count for these items.
    let (sizes, extents, steps) =
        (unsafe { sizes.slice(rank) }?, unsafe { extents.slice(rank) }?, unsafe { steps.slice(rank) }?);
    // SAFETY: the caller gives this count for these items.
    let strides = if rank > 1 { unsafe { strides.slice(rank - 1) }? } else { &[] };
    require(sizes.iter().all(|size| (1..=1 << 32).contains(size)))?;
    require(strides.iter().all(|&stride| stride.is_multiple_of(ALIGNMENT) && stride < 1 << 40))?;
    require(
        extents.iter().all(|extent| (1..=256).contains(extent)) && steps.iter().all(|step| (1..=8).contains(step)),
    )?;
    require(interleave == 0 || rank >= MIN_INTERLEAVED_RANK)?;

    let ty = TensorMap::element_type(element)
        .ok_or_else(|| unsupported("a tensor map of packed elements, or of tf32 with flushing"))?;
    if interleave != 0 {
        return Err(unsupported("an interleaved tensor map"));
    }
    if swizzle > SWIZZLE_128_BYTES {
        return Err(unsupported("a tensor map that swizzles more than 16 bytes at a time"));
    }
    let (element_bytes, span) = (u64::from(ty.bits / 8), ALIGNMENT << swizzle);
    let width = element_bytes * u64::from(extents[0]);
    require(width.is_multiple_of(ALIGNMENT) && (swizzle == 0 || width <= span) && (fill == 0 || !ty.is_integer()))?;

    let swizzle_mask = (1 << swizzle) - 1;
    let mut encoded = TensorMap { address, element, swizzle_mask, fill: fill * NAN_FILL, ..TensorMap::default() };
    for axis in 0..rank {
        let (stride, step) = if axis == 0 { (element_bytes, 1) } else { (strides[axis - 1], steps[axis]) };
        (encoded.strides[axis], encoded.steps[axis]) = (stride, step);
        encoded.sizes[axis] = sizes[axis].min(1 << 31) as u32;
        encoded.counts[axis] = extents[axis].div_ceil(step);
    }
    map.set(encoded)
}

pub fn replace_address(map: OutArray<TensorMap>, address: u64) -> Result {
    let map = checked(map, address)?;
    map.set(TensorMap { address, ..map.get() })
}
