//! `cuda-shim cache`.

use anyhow::{Context, Result};
use indicatif::HumanBytes;

/// Show or clear the cache of compiled kernels
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim cache\n  cuda-shim cache clear")]
pub struct Cache {
    #[command(subcommand)]
    action: Option<Action>,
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
        println!("{}", summary(&cache)?);
        Ok(())
    }
}

pub fn summary(cache: &jit::Cache) -> Result<String> {
    let folder = cache.folder().display();
    let usage = cache.usage().with_context(|| format!("cannot read {folder}"))?;
    Ok(format!("{folder}: {} entries, {} of {}", usage.entries, HumanBytes(usage.bytes), HumanBytes(cache.max_bytes())))
}
