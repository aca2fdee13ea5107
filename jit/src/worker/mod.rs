//! Compiling happens in other processes, because comgr is globally locked and kills its host on some input.
//!
//! The host keeps a [`Pool`] of sockets. At the other end of each, a supervisor watches the process that compiles.

mod backend;
mod pool;
mod protocol;
mod server;
mod supervisor;

pub(crate) use backend::Backend;
pub(crate) use pool::Pool;
pub(crate) use protocol::Job;
pub use supervisor::main;

/// The argument that makes `cuda-shim` a worker.
pub const SUBCOMMAND: &str = "worker";
