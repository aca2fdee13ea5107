//! PTX text to a syntax tree with spans.

#![forbid(unsafe_code)]
