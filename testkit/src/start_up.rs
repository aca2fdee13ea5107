//! Runs the programs of `tests/bench/start_up`, which set the shim beside HIP called directly.

use std::path::{Path, PathBuf};
use std::process::Command;

use hip_backend::Rocm;

use crate::{CUDA_12, RunExt, cli, preloaded, scratch, source};

/// One way to launch.
#[derive(Debug)]
pub struct LaunchCost {
    /// `hip`, or the driver API's `function` or `kernel`, or `first` for a function in a shape that is new each time.
    pub handle: String,
    /// `stream` or `default`.
    pub stream: String,
    pub seconds: f64,
    pub allocations: f64,
}

pub fn program(name: &str) -> Command {
    let flags = ["-lcuda", "--cudart=none", "-O2", "-ldl", "-Xlinker=--export-dynamic"];
    preloaded(CUDA_12.build(&source(format!("tests/bench/start_up/{name}.cpp")), &flags))
}

pub fn hip() -> PathBuf {
    Rocm::find().unwrap_or_else(|error| panic!("{error}")).hip
}

/// The code object that the shim would launch, in a file.
pub fn code_object(image: &Path, kernel: &str) -> PathBuf {
    let file = scratch("start_up").join(image.with_extension("hsaco").file_name().expect("an image has a name"));
    cli().arg("compile").arg(image).args(["--kernel", kernel, "--arch", &first_gpu(), "-o"]).arg(&file).succeed();
    file
}

fn first_gpu() -> String {
    let doctor = cli().args(["doctor", "--json"]).finish();
    let report: serde_json::Value = serde_json::from_str(&doctor.stdout).unwrap_or_default();
    report["inventory"]["devices"][0]["arch"].as_str().unwrap_or_else(|| panic!("{doctor}")).to_owned()
}

pub fn launch_costs(rounds: u32) -> Vec<LaunchCost> {
    let ptx = CUDA_12.build(&source("tests/bench/start_up/saxpy.cu"), &["-ptx", "-arch=compute_80"]);
    let files = [code_object(&ptx, "saxpy"), hip()];
    let finished = program("launch_cost").arg(ptx).args(files).arg(rounds.to_string()).succeed();
    let cost = |line: &str| {
        let [handle, stream, seconds, allocations] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let (seconds, allocations) = (seconds.parse().ok()?, allocations.parse().ok()?);
        Some(LaunchCost { handle: handle.into(), stream: stream.into(), seconds, allocations })
    };
    finished.stdout.lines().map(cost).collect::<Option<_>>().unwrap_or_else(|| panic!("{finished}"))
}
