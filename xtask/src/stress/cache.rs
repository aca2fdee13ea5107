//! `cargo xtask stress cache`.

use anyhow::Result;

#[derive(clap::Args)]
pub struct Cache {
    /// Each does one kind of harm
    #[arg(long, default_value_t = 1000)]
    rounds: u32,
    /// It fixes the kinds of harm and their places, but not who wins a race
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Cache {
    pub fn run(self) -> Result<()> {
        for (harm, count) in testkit::cache_stress::run(self.seed, self.rounds) {
            println!("{count:6} {harm}");
        }
        println!("Every result was right, and after each round the cache served again and was within its limit.");
        Ok(())
    }
}
