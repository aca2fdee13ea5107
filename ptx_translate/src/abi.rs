//! The contract between translated kernels and the driver that launches them.
//!
//! A kernel has one argument: a block that holds its parameters in CUDA's layout, and then a [`Trailer`].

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
