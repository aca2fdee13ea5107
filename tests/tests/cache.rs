//! The kernel cache, as a running program sees it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{CUDA_12, RunExt, cli, command, dist, source};

fn program() -> PathBuf {
    CUDA_12.build(&source("tests/programs/stencil.cu"), &[])
}

/// The libraries in another place and without the `cuda-shim` program, so that no worker can start.
fn without_a_worker(folder: &Path, cache: &Path) -> Command {
    for library in ["libcuda_shim.so", "libsoft_gpu.so"] {
        fs::copy(dist("lib").join(library), folder.join(library)).unwrap();
    }
    let mut run = command(program());
    run.env("LD_PRELOAD", folder.join("libcuda_shim.so")).env("CUDA_CACHE_PATH", cache);
    run
}

fn with_a_worker(cache: &Path) -> Command {
    let mut run = testkit::preloaded(program());
    run.env("CUDA_CACHE_PATH", cache);
    run
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("cuda-shim")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_run_compiles_nothing_and_starts_no_worker() {
    let [libraries, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let cold = without_a_worker(libraries.path(), cache.path()).finish();
    assert!(cold.status.code() == Some(1) && cold.stderr.contains("cannot start"), "{cold}");

    let first = with_a_worker(cache.path()).env("CUDA_SHIM_LOG", "info").succeed();
    assert!(first.stderr.contains("starting a worker") && first.stderr.contains("compiling"), "{first}");
    let second = without_a_worker(libraries.path(), cache.path()).env("CUDA_SHIM_LOG", "info").succeed();
    assert!(!second.stderr.contains("worker") && !second.stderr.contains("compiling"), "{second}");
}

#[test]
fn precompiling_makes_the_first_run_warm() {
    let [libraries, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let report = cli().arg("precompile").arg(program()).env("CUDA_CACHE_PATH", cache.path()).succeed();
    assert!(report.stdout.ends_with("1 of 1 kernels are in the cache\n"), "{report}");
    without_a_worker(libraries.path(), cache.path()).succeed();

    let cleared = cli().args(["cache", "clear"]).env("CUDA_CACHE_PATH", cache.path()).succeed();
    assert!(cleared.stdout.contains(": 0 entries") && entries(cache.path()).is_empty(), "{cleared}");
}

#[test]
fn damaged_entries_are_compiled_again() {
    let [libraries, cache] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    with_a_worker(cache.path()).succeed();
    assert!(!entries(cache.path()).is_empty());
    for entry in entries(cache.path()) {
        let mut bytes = fs::read(&entry).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 0x10;
        fs::write(entry, bytes).unwrap();
    }
    with_a_worker(cache.path()).succeed();
    without_a_worker(libraries.path(), cache.path()).succeed();
}

#[test]
fn processes_that_want_one_kernel_compile_it_once() {
    let cache = tempfile::tempdir().unwrap();
    let compiles: usize = std::thread::scope(|scope| {
        let runs = [(); 4].map(|()| scope.spawn(|| with_a_worker(cache.path()).env("CUDA_SHIM_LOG", "info").succeed()));
        runs.into_iter().map(|run| run.join().unwrap().stderr.matches("compiling").count()).sum()
    });
    assert_eq!(compiles, 1);
}

#[test]
fn a_disabled_cache_is_not_written() {
    let cache = tempfile::tempdir().unwrap();
    with_a_worker(cache.path()).env("CUDA_CACHE_DISABLE", "1").succeed();
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
}
