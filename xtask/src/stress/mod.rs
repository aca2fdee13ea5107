//! `cargo xtask stress`: the long runs of tests that `cargo xtask test` gives a few rounds.

mod cache;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Stress {
    /// Kill the cache's writers and damage its files, under a program that must get right results
    Cache(cache::Cache),
}

impl Stress {
    pub fn run(self) -> Result<()> {
        crate::prepare()?;
        match self {
            Self::Cache(cache) => cache.run(),
        }
    }
}
