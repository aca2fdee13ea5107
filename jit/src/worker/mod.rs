//! Compiling happens in other processes, because comgr is globally locked and kills its host on some input.
//!
//! The host keeps a [`Pool`] of connections. At the other end of each, a supervisor watches the process that compiles:
//! it ends that process when the host hangs up or dies, reports its death with its log, and removes its files.

mod backend;
mod guarded;
mod pipeline;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;
mod pool;
mod protocol;
mod selection;
mod server;
mod tool;
mod workspace;

pub(crate) use backend::Backend;
pub use platform::main;
pub(crate) use pool::Pool;
pub(crate) use protocol::{Job, Settings};
pub use workspace::temporary_folder;

/// The argument that makes `cuda-shim` a worker.
pub const SUBCOMMAND: &str = "worker";
