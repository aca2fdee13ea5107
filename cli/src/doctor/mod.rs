//! `cuda-shim doctor`.

mod test_kernel;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hip_backend::{Gpu, Rocm};
use indicatif::HumanBytes;
use jit::{Cache, Target};

use crate::machine;

/// Show what was found, run a kernel, and say what to do about anything that is wrong
#[derive(clap::Args)]
pub struct Doctor {}

type Examination = fn() -> Result<String>;

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let foundations: [(&str, Examination); 3] =
            [("cuda-shim", installation), ("ROCm", rocm), ("GPU choice", choice)];
        let failures = foundations.iter().filter(|(subject, examine)| !show(subject, examine())).count();
        let runs_kernels = failures == 0 && show("Devices", devices()) && show("Test kernel", test_kernel::run());
        let is_healthy = show("Cache", cache()) && runs_kernels;
        Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn show(subject: &str, finding: Result<String>) -> bool {
    let is_well = finding.is_ok();
    let text = finding.unwrap_or_else(|error| format!("{error:#}"));
    let text = text.replace('\n', &format!("\n{:18}", ""));
    println!("{:4} {subject:12} {text}", if is_well { "ok" } else { "FAIL" });
    is_well
}

fn installation() -> Result<String> {
    let installation = machine::installation()?;
    for library in [installation.shim()].into_iter().chain(cfg!(unix).then(|| installation.software_gpu())) {
        ensure!(library.exists(), "{} is missing. Keep the `bin` and `lib` folders together.", library.display());
    }
    Ok(format!("{}, {}", env!("CARGO_PKG_VERSION"), installation.shim().display()))
}

fn rocm() -> Result<String> {
    let rocm = Rocm::find()?;
    Ok(format!("{}\n{}", rocm.hip.canonicalize()?.display(), rocm.comgr.canonicalize()?.display()))
}

fn choice() -> Result<String> {
    Ok(match Gpu::choose()? {
        Gpu::Hardware => "AMD hardware".to_owned(),
        Gpu::Software => "the software GPU, which runs kernels on the CPU".to_owned(),
    })
}

fn devices() -> Result<String> {
    let runtime = machine::start_hip()?;
    let mut lines = vec![format!("HIP {}.{} sees", runtime.version.0, runtime.version.1)];
    for device in runtime.devices {
        let gpu = device.properties()?;
        let note = if gpu.arch.parse::<Target>().is_ok() { "" } else { ": not supported, so programs do not see it" };
        lines.push(format!("{} ({}, {}){note}", gpu.name, gpu.arch, HumanBytes(gpu.total_memory)));
    }
    Ok(lines.join("\n"))
}

fn cache() -> Result<String> {
    let Some(cache) = Cache::from_environment() else { return Ok("turned off by CUDA_CACHE_DISABLE".to_owned()) };
    cache.check().with_context(|| {
        let folder = cache.folder().display();
        format!("every run will compile again. Set CUDA_CACHE_PATH to a folder of your own, or repair {folder}")
    })?;
    crate::cache::summary(&cache)
}
