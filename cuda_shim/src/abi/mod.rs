//! CUDA's C interface: codes, constants, structures, and the passing of arguments.
//!
//! Every number and layout here is checked against NVIDIA's header by `header_tests`.

mod argument;
mod code;
pub mod constants;
#[cfg(test)]
mod header_tests;
mod structs;

pub use argument::{Argument, Array, In, Out, OutArray, Text};
pub use code::Code;
pub use structs::*;
