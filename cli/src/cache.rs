//! `cuda-shim cache`.

use std::fmt;

use anyhow::{Context, Result};
use indicatif::HumanBytes;

use crate::output::{self, Format};

/// Show or clear the cache of compiled kernels
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim cache\n  cuda-shim cache clear")]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show its folder and size (the default)
    Show,
    /// Remove every entry, and nothing else
    Clear,
}

impl Cache {
    pub fn run(self) -> Result<()> {
        let cache = jit::Cache::from_environment().context("the cache is turned off by CUDA_CACHE_DISABLE")?;
        if let Some(Action::Clear) = self.action {
            cache.clear().with_context(|| format!("cannot clear {}", cache.folder().display()))?;
        }
        let summary = Summary::of(&cache)?;
        if self.format.json { output::json(&summary) } else { output::line(summary) }
    }
}

#[derive(serde::Serialize)]
pub struct Summary {
    folder: String,
    entries: usize,
    bytes: u64,
    max_bytes: u64,
}

impl Summary {
    pub fn of(cache: &jit::Cache) -> Result<Self> {
        let folder = cache.folder().display().to_string();
        let usage = cache.usage().with_context(|| format!("cannot read {folder}"))?;
        Ok(Self { folder, entries: usage.entries, bytes: usage.bytes, max_bytes: cache.max_bytes() })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (used, limit) = (HumanBytes(self.bytes), HumanBytes(self.max_bytes));
        write!(formatter, "{}: {} entries, {used} of {limit}", self.folder, self.entries)
    }
}
