//! `cargo xtask forms`: the translator's instruction forms, against `ptxas`.

use anyhow::Result;

use crate::{cargo, run};

#[derive(clap::Args)]
pub struct Forms {
    /// Compile every valid form for each GPU generation, and not a sample. This takes some minutes
    #[arg(long)]
    all: bool,
}

impl Forms {
    pub fn run(self) -> Result<()> {
        crate::prepare()?;
        testkit::CUDA_12.root();
        testkit::CUDA_13.root();
        let mut test = cargo();
        test.args(["test", "--release", "--workspace", "--test", "translate_forms"]);
        run(test.envs(self.all.then_some(("CUDA_SHIM_TEST_ALL_FORMS", "1"))))
    }
}
