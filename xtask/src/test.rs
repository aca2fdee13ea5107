//! `cargo xtask test`.

use anyhow::Result;

use crate::{cargo, run};

#[derive(clap::Args)]
pub struct Test {
    /// Arguments for `cargo test`, such as `--test programs`. With any, formatting and lints are not checked
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    selection: Vec<String>,
}

impl Test {
    pub fn run(self) -> Result<()> {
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
        test.env("SOFT_GPU_IMAGES", "0");
        run(test.args(["test", "--release", "--workspace", "--no-fail-fast"]).args(self.selection))
    }
}
