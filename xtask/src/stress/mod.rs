//! `cargo xtask stress`: the long runs of tests that `cargo xtask test` gives a few rounds.

mod cache;

use anyhow::Result;
use testkit::driver_test;

#[derive(clap::Subcommand)]
pub enum Stress {
    /// Kill the cache's writers and damage its files, under a program that must get right results
    Cache(cache::Cache),
    /// Have 32 threads load, launch, free and change contexts at random
    Threads {
        #[arg(long, default_value_t = 10)]
        minutes: u32,
    },
    /// Create and destroy a context with its objects, and check that the process does not grow
    Cycles {
        #[arg(long, default_value_t = 100_000)]
        count: u32,
    },
}

impl Stress {
    pub fn run(self) -> Result<()> {
        crate::prepare()?;
        match self {
            Self::Cache(cache) => cache.run(),
            Self::Threads { minutes } => crate::run(driver_test("threads").arg((minutes * 60).to_string())),
            Self::Cycles { count } => crate::run(driver_test("cycles").arg(count.to_string())),
        }
    }
}
