//! This installation and this machine, as the subcommands need them.

use std::path::Path;

use anyhow::Result;
use hip_backend::{Gpu, Rocm, hip};
use jit::{Cache, Compiler, Installation};

pub fn installation() -> Result<Installation> {
    Ok(Installation::around(&std::env::current_exe()?)?)
}

pub fn compiler(comgr: &Path) -> Result<Compiler> {
    Ok(Compiler::new(std::env::current_exe()?, comgr, Cache::from_environment()))
}

pub fn start_hip() -> Result<hip::Runtime> {
    Ok(hip::initialise(&Rocm::find()?, Gpu::choose()?, &installation()?.software_gpu())?)
}
