//! The contract between translated kernels and the driver that launches them.
//!
//! A kernel has one argument: a block that holds its parameters in CUDA's layout, and then a [`Trailer`].

use crate::syntax::DataType;

/// An array of 64-bit variable addresses in `.rodata`, patched before the code object is loaded.
/// A kernel that reaches no variable has none.
pub const ADDRESS_TABLE: &str = "__cuda_shim_addresses";

pub const fn trailer_offset(parameter_bytes: u32) -> u32 {
    parameter_bytes.next_multiple_of(8)
}

/// What the driver adds to a launch. Addresses are the device's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Trailer {
    /// A `u32` in host memory, where a kernel stores a [`Status`] before it ends its wave.
    pub status: u64,
    /// A [`PrintHeader`] in host memory, followed by the records.
    pub print_buffer: u64,
    /// Device memory for `malloc`, zeroed before its first use.
    pub heap: u64,
    pub heap_bytes: u64,
    /// `%envreg1` (high half) and `%envreg2`: zeroed memory in a cooperative launch, else 0.
    pub grid_sync: u64,
    pub dynamic_shared_bytes: u32,
    pub multiprocessors: u32,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Trapped = 1,
    AssertionFailed = 2,
}

/// The start of the print buffer.
///
/// A thread reserves a record by adding its size to `reserved_bytes`. A record is a multiple of 8 bytes:
/// a `u32` size, a `u32` [`RecordKind`], the format string, and one item for each argument that the format
/// consumes (`*` included). A number is 8 bytes. A string has its NUL, and is padded to a multiple of 8.
/// The kind is stored last, with release order; until then it is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct PrintHeader {
    pub reserved_bytes: u64,
    /// A multiple of 8.
    pub capacity_bytes: u64,
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Stdout = 1,
    Stderr = 2,
    /// A record that starts inside the buffer but does not fit. It has only its first 8 bytes.
    Overflow = 3,
}

/// What a `CUtensorMap` holds. Arrays have an entry for each dimension, innermost first.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorMap {
    pub address: u64,
    /// In bytes. The first is the size of an element. CUTLASS and Triton clear a bit of this word, which is never set.
    pub strides: [u64; 5],
    /// At most 2^31, since no coordinate is larger.
    pub sizes: [u32; 5],
    /// The elements that a copy visits, and the distance between them.
    pub counts: [u32; 5],
    pub steps: [u32; 5],
    /// A `CUtensorMapDataType`.
    pub element: u32,
    /// The 16-byte chunks in a swizzle's span, less one.
    pub swizzle_mask: u32,
    /// What a load gives outside the tensor.
    pub fill: u32,
    pub unused: [u32; 2],
}

impl TensorMap {
    /// The element type that a load rounds from f32.
    pub const TF32: u32 = 11;

    /// `None` if that `CUtensorMapDataType` is not supported.
    pub fn element_type(element: u32) -> Option<DataType> {
        let names = ["u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16", "f32", "tf32"];
        DataType::named(names.get(element as usize)?)
    }
}
