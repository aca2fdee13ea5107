//! The IR as text: for people, through `cuda-shim compile --emit ir`, and for the passes' tests.
//!
//! ```text
//! global 0 "tile" shared size 128 align 4
//!
//! function 0 "count" () -> void
//! b0:
//!   v0: i32 = lane.number  @12
//!   jump b1(v0)
//! b1(v1: i32):
//!   v2: i32 = add v1, 32:i32  @14
//!   v3: i1 = compare.unsigned.lt v2, 100:i32  @15
//!   branch v3 -> b1(v2), b2
//! b2:
//!   return
//! ```
//!
//! An operand that belongs to no block, such as a constant, is written in place with its type. `@12` is the line of PTX
//! that a node comes from, and `@1:12` a line of the second linked module. A comment starts with `;`.

#[cfg(test)]
mod parse;
mod print;
mod words;

#[cfg(test)]
pub use parse::parse;
pub use print::print;
