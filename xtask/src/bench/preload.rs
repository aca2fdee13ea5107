//! What the preload costs a process that never calls CUDA.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use testkit::{cli, command, preloaded};

const IDLE_PROGRAM: &str = "/bin/true";
const ROUNDS: usize = 500;
const MOST_ADDED_MILLISECONDS: f64 = 2.0;

fn milliseconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(1e3 * start.elapsed().as_secs_f64())
}

pub fn run() -> Result<()> {
    let mut launcher = cli();
    launcher.args(["run", IDLE_PROGRAM]);
    let mut ways =
        [("Alone", command(IDLE_PROGRAM)), ("`LD_PRELOAD`", preloaded(IDLE_PROGRAM)), ("`cuda-shim run`", launcher)]
            .map(|(name, command)| (name, command, Vec::new()));
    // Taking turns spreads any disturbance over all three.
    for _ in 0..ROUNDS {
        for (_, command, times) in &mut ways {
            times.push(milliseconds(command)?);
        }
    }
    let medians = ways.map(|(name, _, mut times)| (name, *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1));
    let [(_, alone), (_, with_preload), _] = medians;
    println!("| `{IDLE_PROGRAM}` | Median of {ROUNDS} (ms) | Added (ms) | Ratio |\n|---|--:|--:|--:|");
    for (name, time) in medians {
        println!("| {name} | {time:.2} | {:.2} | {:.1} |", time - alone, time / alone);
    }
    ensure!(with_preload - alone < MOST_ADDED_MILLISECONDS, "the preload adds over {MOST_ADDED_MILLISECONDS} ms");
    Ok(())
}
