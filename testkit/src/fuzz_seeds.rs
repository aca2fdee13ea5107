//! Valid input for each fuzz target to start from.

use std::fs;
use std::process::Command;

use crate::{CUDA_12, RunExt, module_loader, preloaded, source};

fn built(file: &str, flags: &[&str]) -> Vec<u8> {
    fs::read(CUDA_12.build(&source(file), flags)).expect("cannot read nvcc's output")
}

fn files_in(folder: &std::path::Path) -> Vec<Vec<u8>> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).expect("cannot list a folder").flatten().map(|file| file.path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).expect("cannot read a seed")).collect()
}

pub fn fuzz_seeds(target: &str) -> Vec<Vec<u8>> {
    const PTX: &str = "tests/programs/triple.ptx";
    const CUDA: &str = "tests/bench/start_up/saxpy.cu";
    match target {
        "ptx" => files_in(&source("tests/ptx/kernels")),
        "fatbin" => ["none", "speed", "size"]
            .map(|mode| built(PTX, &["-fatbin", "-arch=sm_80", &format!("--compress-mode={mode}")]))
            .into(),
        "cubin" => {
            let folder = tempfile::tempdir().expect("cannot create a temporary folder");
            let object = CUDA_12.build(&source(CUDA), &["-dc", "-arch=sm_80", "--compress-mode=none"]);
            let archive = folder.path().join("library.a");
            Command::new("ar").arg("rc").arg(&archive).arg(&object).succeed();
            let mut seeds = files_in(folder.path());
            seeds.push(built(CUDA, &["-c", "-arch=compute_80", "--compress-mode=none"]));
            seeds.push(built(PTX, &["-cubin", "-arch=sm_80", "-Xptxas=-lineinfo"]));
            seeds
        }
        "cache_entry" => {
            let folder = tempfile::tempdir().expect("cannot create a temporary folder");
            for (file, kernel) in [(PTX, "triple"), ("tests/ptx/kernels/variables.ptx", "absent")] {
                preloaded(module_loader())
                    .arg(source(file))
                    .arg(kernel)
                    .env("CUDA_CACHE_PATH", folder.path())
                    .succeed();
            }
            let entries = files_in(&folder.path().join("cuda-shim"));
            entries.iter().filter_map(|entry| Some(entry.get(blake3::OUT_LEN..)?.to_vec())).collect()
        }
        _ => panic!("there is no fuzz target `{target}`"),
    }
}
