//! `cargo xtask forms` and `cargo xtask llvm22`: the translator's long checks.

use anyhow::Result;
use provision::Component;

use crate::{cargo, run};

const LLVM_22: Component = Component { title: "LLVM 22", pins: include_str!("../../testkit/packages/llvm-22.txt") };

#[derive(clap::Args)]
pub struct Forms {
    /// Compile every valid form for each GPU generation, and not a sample. This takes some minutes
    #[arg(long)]
    all: bool,
}

impl Forms {
    pub fn run(self) -> Result<()> {
        prepare()?;
        let mut test = cargo();
        test.args(["test", "--release", "--workspace", "--test", "translate_forms"]);
        run(test.envs(self.all.then_some(("CUDA_SHIM_TEST_ALL_FORMS", "1"))))
    }
}

#[derive(clap::Args)]
pub struct Llvm22 {
    /// Arguments for `cargo test`. Without any, the suites that judge translated kernels run
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    selection: Vec<String>,
}

impl Llvm22 {
    pub fn run(mut self) -> Result<()> {
        prepare()?;
        if self.selection.is_empty() {
            self.selection = ["ptx", "translate_forms", "programs"].map(|suite| format!("--test={suite}")).into();
        }
        // clang finds the linker beside itself.
        let clang = testkit::installed("llvm-22", &LLVM_22).join("bin/clang-22");
        let mut test = cargo();
        test.args(["test", "--release", "--workspace", "--no-fail-fast"]).args(self.selection);
        run(test.env("CUDA_SHIM_CLANG", clang))
    }
}

fn prepare() -> Result<()> {
    crate::prepare()?;
    testkit::CUDA_12.root();
    testkit::CUDA_13.root();
    Ok(())
}
