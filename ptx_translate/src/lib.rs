//! PTX to LLVM IR for AMD GPUs, one kernel at a time. Everything here is a pure function.

#![forbid(unsafe_code)]

pub mod abi;
mod error;
mod interface;
mod options;

pub use error::{Error, ErrorKind};
pub use interface::*;
pub use options::*;

/// The text of one PTX module, and the name that diagnostics give it.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// PTX modules linked into one namespace. Function bodies are parsed only when a kernel reaches them.
pub struct Program<'a> {
    _sources: Vec<Source<'a>>,
    interface: ModuleInterface,
}

impl<'a> Program<'a> {
    pub fn link(sources: &[Source<'a>]) -> Result<Self, Error> {
        Ok(Self { _sources: sources.to_vec(), interface: ModuleInterface::default() })
    }

    pub fn interface(&self) -> &ModuleInterface {
        &self.interface
    }

    /// Translates `kernel` and everything that it reaches.
    pub fn translate(&self, kernel: &str, _options: &Options) -> Result<Translation, Error> {
        Err(Error { kind: ErrorKind::Unsupported, message: format!("kernel `{kernel}` cannot be translated") })
    }
}
