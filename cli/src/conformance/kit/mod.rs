//! What the cases are written with.

mod buffer;
pub mod driver;
mod kernel;
pub mod numbers;
mod per_thread;
pub mod rounding;
mod sweep;

use anyhow::{Result, bail, ensure};
pub use buffer::{Buffer, POISON, Place};
pub use kernel::{Kernel, value};
pub use per_thread::{PerThread, Thread};
pub use sweep::{Near, Sweep};

pub fn expect_words(subject: &str, actual: &[u32], expected: impl IntoIterator<Item = u32>) -> Result<()> {
    let expected: Vec<_> = expected.into_iter().collect();
    ensure!(actual.len() == expected.len(), "{subject}: {} results, not {}", actual.len(), expected.len());
    let mut wrong = (0..actual.len()).filter(|&index| actual[index] != expected[index]);
    let Some(first) = wrong.next() else { return Ok(()) };
    let (count, all) = (1 + wrong.count(), actual.len());
    bail!(
        "{subject}: {count} wrong results of {all}; number {first} is {:#x}, not {:#x}",
        actual[first],
        expected[first]
    )
}

/// Fails with every failure, since the pattern among them is the best clue to a cause.
pub fn all_of(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// PTX on one line, cut short, to name it in a message.
fn excerpt(ptx: &str) -> String {
    const MOST_CHARS: usize = 160;
    let line = ptx.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("`{line:.MOST_CHARS$}`")
}
