//! The worker processes, with a double in front of comgr that renumbers, crashes or hangs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use hip_backend::Rocm;
use testkit::{Finished, RunExt, module_loader, preloaded, source};

/// Runs a kernel with a ROCm whose newest comgr is the double. Workers get `folder/tmp` for their files.
fn run_with_double(folder: &Path, mode: &str) -> Finished {
    let (real, libraries) = (Rocm::find().unwrap(), folder.join("lib"));
    [&libraries, &folder.join("tmp")].into_iter().try_for_each(fs::create_dir).unwrap();
    for library in fs::read_dir(real.hip.parent().unwrap()).unwrap().map(Result::unwrap) {
        symlink(library.path(), libraries.join(library.file_name())).unwrap();
    }
    assert!(
        real.comgr.ends_with("libamd_comgr.so.2"),
        "the double needs comgr 2; set ROCM_PATH to that of `cuda-shim setup --force`"
    );
    Command::new("c++")
        .args(["-shared", "-fPIC", "-Wl,--no-as-needed", &format!("-DREAL_COMGR={:?}", real.comgr)])
        .arg(format!("-Wl,-rpath,{}", real.comgr.parent().unwrap().display()))
        .args([
            &source("tests/programs/comgr_double.cpp"),
            &real.comgr,
            Path::new("-o"),
            &libraries.join("libamd_comgr.so.3"),
        ])
        .succeed();
    preloaded(module_loader())
        .arg(source("tests/programs/triple.ptx"))
        .arg("triple")
        .env("ROCM_PATH", folder)
        .env("TMPDIR", folder.join("tmp"))
        .env("CUDA_CACHE_DISABLE", "1")
        .env("COMGR_DOUBLE", mode)
        .envs((mode == "hang").then_some(("CUDA_SHIM_COMPILE_TIMEOUT", "5")))
        .succeed()
}

/// Workers are known by their environment.
fn assert_workers_are_gone(folder: &Path) {
    let marker = format!("ROCM_PATH={}", folder.display());
    let is_worker = |process: fs::DirEntry| {
        fs::read(process.path().join("environ"))
            .is_ok_and(|environment| String::from_utf8_lossy(&environment).contains(&marker))
    };
    let start = Instant::now();
    while fs::read_dir("/proc").unwrap().flatten().any(is_worker) {
        assert!(start.elapsed() < Duration::from_secs(60), "a worker outlived its program");
        std::thread::sleep(Duration::from_millis(20));
    }
    let is_workers = |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with("cuda-shim");
    assert_eq!(fs::read_dir(folder.join("tmp")).unwrap().flatten().filter(is_workers).count(), 0);
}

#[test]
fn the_numbers_of_comgr_3_are_found_by_behaviour() {
    let folder = tempfile::tempdir().unwrap();
    let finished = run_with_double(folder.path(), "renumber");
    assert!(finished.stdout.ends_with("triple: CUDA_SUCCESS\n"), "{finished}");
    assert_workers_are_gone(folder.path());
}

#[test]
fn a_crash_or_a_hang_fails_the_kernel_and_leaves_nothing() {
    for (mode, cause) in [("crash", "the double gives up"), ("hang", "it took over 5 s")] {
        let folder = tempfile::tempdir().unwrap();
        let finished = run_with_double(folder.path(), mode);
        assert!(
            finished.stdout.ends_with("triple: CUDA_ERROR_INVALID_PTX\n") && finished.stderr.contains(cause),
            "{finished}"
        );
        assert_workers_are_gone(folder.path());
    }
}
