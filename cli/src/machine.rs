//! This installation and this machine, as the subcommands need them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hip_backend::{Gpu, Release, Rocm, hip};
use jit::{Cache, Compiler, Installation, Target};

pub fn installation() -> Result<Installation> {
    Ok(Installation::around(&std::env::current_exe()?)?)
}

pub fn compiler(rocm: &Rocm) -> Result<Compiler> {
    Ok(Compiler::new(std::env::current_exe()?, &rocm.comgr, Cache::from_environment()).quiet())
}

/// It needs no ROCm.
pub fn translator() -> Result<Compiler> {
    Ok(Compiler::without_backend(std::env::current_exe()?, Cache::from_environment()).quiet())
}

pub fn start_hip() -> Result<hip::Runtime> {
    Ok(hip::initialise(&Rocm::find()?, Gpu::choose()?, &installation()?.software_gpu(), hip::Settings::default())?)
}

/// Fails if a Radeon that programs would use needs a newer ROCm.
pub fn ensure_suits_the_gpus(release: Release) -> Result<()> {
    if matches!(Gpu::choose(), Ok(Gpu::Software)) {
        return Ok(());
    }
    for arch in hip_backend::architectures().iter().filter(|arch| arch.parse::<Target>().is_ok()) {
        let least = Release::least_for(arch);
        ensure!(release >= least, "this machine's {arch} needs ROCm {least} or newer, and this is {release}");
    }
    Ok(())
}

/// Where Linux's loader looks for libraries: the folders of `LD_LIBRARY_PATH`, and the system's.
pub fn library_folders() -> (Vec<PathBuf>, Vec<PathBuf>) {
    const USUAL: [&str; 6] =
        ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/lib64", "/usr/lib", "/usr/lib/wsl/lib"];
    let list = std::env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
    let parts = fs::read_dir("/etc/ld.so.conf.d").into_iter().flatten().flatten().map(|file| file.path());
    let mut systems = Vec::new();
    for text in parts.chain(["/etc/ld.so.conf".into()]).filter_map(|file| fs::read_to_string(file).ok()) {
        systems.extend(text.lines().map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from));
    }
    systems.extend(USUAL.map(PathBuf::from));
    (list.iter().flat_map(std::env::split_paths).collect(), systems)
}
