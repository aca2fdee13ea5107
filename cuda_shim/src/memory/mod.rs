//! Memory: allocation of every kind, copies and fills, and what can be asked about a pointer.

pub mod allocate;
pub mod copy;
pub mod copy_batch;
pub mod fill;
pub mod hints;
pub mod internal;
pub mod pointer;
pub mod pool;
pub mod pool_api;
pub mod registry;
mod staging;
pub mod tensor_map;
pub mod virtual_memory;
