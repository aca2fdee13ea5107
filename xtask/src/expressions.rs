//! `cargo xtask expressions`: the long run of a test that `cargo xtask test` gives 2,500 expressions.

use anyhow::Result;
use testkit::TestRocm;

use crate::{cargo, run};

#[derive(clap::Args)]
pub struct Expressions {
    /// How many kernels, of 25 expressions each
    #[arg(default_value_t = 40_000)]
    count: u32,
    /// The first kernel's seed
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// The ROCm to run on: 6.3 (LLVM 19), 6.4 (LLVM 21) or 7.2 (LLVM 22)
    #[arg(long, value_parser = TestRocm::named, default_value = "7.2")]
    rocm: TestRocm,
}

impl Expressions {
    pub fn run(self) -> Result<()> {
        crate::build()?;
        let seeds = format!("{}..{}", self.first, u64::from(self.first) + u64::from(self.count));
        let test = ["test", "--release", "--workspace", "--test", "ptx", "--", "expressions_agree", "--nocapture"];
        run(cargo().args(test).env("CUDA_SHIM_TEST_EXPRESSION_SEEDS", seeds).envs(self.rocm.environment()))
    }
}
