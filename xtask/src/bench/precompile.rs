//! `cuda-shim precompile` on two cores against one. The cores must be idle.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use testkit::{CUDA_12, RunExt, command, dist, source};

const LEAST_SPEEDUP: f64 = 1.8;

/// Into an empty cache. `cores` is a list for `taskset`.
fn seconds(module: &Path, cores: &str) -> Result<f64> {
    let (cache, mut pinned) = (tempfile::tempdir()?, command("taskset"));
    pinned.args(["--cpu-list", cores]).arg(dist("bin/cuda-shim")).args(["precompile", "--arch=gfx1100"]).arg(module);
    let start = Instant::now();
    pinned.env("CUDA_CACHE_PATH", cache.path()).succeed();
    Ok(start.elapsed().as_secs_f64())
}

pub fn run() -> Result<()> {
    ensure!(std::thread::available_parallelism()?.get() >= 2, "this needs two cores");
    let module = CUDA_12.build(&source("tests/bench/many_kernels.cu"), &["-fatbin", "-arch=compute_80"]);
    let (one, two) = (seconds(&module, "0")?, seconds(&module, "0,1")?);
    println!("| One core (s) | Two cores (s) | Speed-up | Goal |\n|--:|--:|--:|--:|");
    println!("| {one:.1} | {two:.1} | {:.2} | {LEAST_SPEEDUP} |", one / two);
    ensure!(one / two >= LEAST_SPEEDUP, "a second core gains less than {LEAST_SPEEDUP} times");
    Ok(())
}
