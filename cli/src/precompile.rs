//! `cuda-shim precompile`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hip_backend::Rocm;
use jit::{Cache, Target};

use crate::machine;

/// Compile every kernel into the cache, so that the first run waits for none
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim precompile ./app\n  cuda-shim precompile --arch gfx1201 .venv")]
pub struct Precompile {
    /// PTX, fatbins, programs, libraries or folders
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The GPUs to compile for [default: those of this machine]
    #[arg(long)]
    arch: Vec<Target>,
}

impl Precompile {
    pub fn run(self) -> Result<ExitCode> {
        let cache = Cache::from_environment().context("the cache is turned off by CUDA_CACHE_DISABLE")?;
        cache.check().with_context(|| format!("the cache {} cannot be used", cache.folder().display()))?;
        let targets = if self.arch.is_empty() { machines_targets()? } else { self.arch };
        let compiler = machine::compiler(&Rocm::find()?.comgr)?;
        crate::check::report(&compiler, &self.paths, "are in the cache", |module, kernel| {
            targets.iter().try_for_each(|target| {
                let build = module.build(kernel, target);
                let code = compiler.compile(module, build.clone())?;
                build
                    .for_small_blocks(&code.resources)
                    .map_or(Ok(()), |small| compiler.compile(module, small).map(drop))
            })
        })
    }
}

fn machines_targets() -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for device in machine::start_hip()?.devices {
        targets.extend(device.properties()?.arch.parse::<Target>());
    }
    ensure!(!targets.is_empty(), "this machine has no supported GPU; name one with --arch");
    Ok(targets)
}
