//! The CUDA Driver API, over HIP.
//!
//! [`exports`] turns C calls into calls of the safe functions in the other modules. Those own CUDA's semantics:
//! handles, contexts, argument checks and sticky errors. HIP only ever sees valid requests.

#![warn(clippy::print_stdout, clippy::print_stderr, clippy::unwrap_used, clippy::expect_used)]
#![cfg_attr(test, allow(clippy::unwrap_used))]
#![allow(clippy::too_many_arguments, reason = "the signatures are CUDA's")]

mod abi;
mod context;
mod device;
mod driver;
mod error;
mod exports;
mod graph;
mod handles;
#[cfg(unix)]
mod hooks;
mod image;
mod launch;
mod memory;
mod module;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod report;
mod stream;
