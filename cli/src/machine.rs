//! This installation and this machine, as the subcommands need them.

use std::path::PathBuf;

use anyhow::Result;
use hip_backend::{Gpu, Rocm, hip};
use jit::{Cache, Compiler, Installation};

pub fn installation() -> Result<Installation> {
    Ok(Installation::around(&std::env::current_exe()?)?)
}

pub fn compiler() -> Result<Compiler> {
    Ok(Compiler::new(std::env::current_exe()?, &Rocm::find()?.comgr, Cache::from_environment()).quiet())
}

/// It needs no ROCm.
pub fn translator() -> Result<Compiler> {
    Ok(Compiler::without_backend(std::env::current_exe()?, Cache::from_environment()).quiet())
}

pub fn start_hip() -> Result<hip::Runtime> {
    Ok(hip::initialise(&Rocm::find()?, Gpu::choose()?, &installation()?.software_gpu())?)
}

/// Where Linux's loader looks for libraries: the folders of `LD_LIBRARY_PATH`, and the system's usual ones.
pub fn library_folders() -> (Vec<PathBuf>, Vec<PathBuf>) {
    let list = std::env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
    let systems = ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/lib/wsl/lib"];
    (list.iter().flat_map(std::env::split_paths).collect(), systems.map(PathBuf::from).into())
}
