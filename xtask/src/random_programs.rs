//! `cargo xtask random-programs`: the long run of a test that `cargo xtask test` gives a few seeds.

use anyhow::Result;

use crate::{cargo, run};

#[derive(clap::Args)]
pub struct RandomPrograms {
    /// How many programs
    #[arg(default_value_t = 2000)]
    count: u32,
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    first: u32,
    /// Programs whose threads wait for each other, instead of C++ that computes
    #[arg(long)]
    scheduling: bool,
}

impl RandomPrograms {
    pub fn run(self) -> Result<()> {
        crate::prepare()?;
        let seeds = format!("{}..{}", self.first, u64::from(self.first) + u64::from(self.count));
        let suite = if self.scheduling { "scheduling" } else { "ptx" };
        let test = ["test", "--release", "--workspace", "--test", suite, "--", "random::", "--nocapture"];
        run(cargo().args(test).env("CUDA_SHIM_TEST_SEEDS", seeds))
    }
}
