//! `cargo xtask test`.

use anyhow::Result;
use testkit::TestRocm;

use crate::{cargo, run};

/// The suites whose results depend on the compiler.
const COMPILER_SUITES: [&str; 6] = ["rocm", "ptx", "translate_forms", "programs", "matrix", "workers"];

#[derive(clap::Args)]
pub struct Test {
    /// The ROCm to run on: 6.3 (LLVM 19), 6.4 (LLVM 21) or 7.2 (LLVM 22). Without a selection, the compiler's tests run
    #[arg(long, value_parser = TestRocm::named)]
    rocm: Option<TestRocm>,
    /// Arguments for `cargo test`, such as `--test programs`. With any, formatting and lints are not checked
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    selection: Vec<String>,
}

impl Test {
    pub fn run(mut self) -> Result<()> {
        if self.rocm.is_some() && self.selection.is_empty() {
            self.selection = COMPILER_SUITES.map(|suite| format!("--test={suite}")).into();
        }
        if self.selection.is_empty() {
            run(cargo().args(["fmt", "--all", "--check"]))?;
            run(cargo().args([
                "clippy",
                "--release",
                "--workspace",
                "--all-targets",
                "--features=fuzz/targets",
                "--",
                "-D",
                "warnings",
            ]))?;
            run(testkit::clients::ruff().args(["format", "--check"]))?;
            run(testkit::clients::ruff().arg("check"))?;
            run(&mut testkit::clients::mypy())?;
            crate::windows::lint()?;
        }
        crate::prepare()?;
        // Installed here, their progress is on the terminal and not in a test's captured output.
        testkit::CUDA_12.tool("nvcc");
        testkit::CUDA_13.tool("nvcc");
        if self.selection.is_empty() || self.selection.iter().any(|word| word.contains("windows")) {
            crate::windows::prepare_tests()?;
        }
        // HIP starts sooner on a device without images. The tests that need them take this variable away.
        let mut test = cargo();
        test.env("SOFT_GPU_IMAGES", "0").envs(self.rocm.into_iter().flat_map(TestRocm::environment));
        run(test.args(["test", "--release", "--workspace", "--no-fail-fast"]).args(self.selection))
    }
}
