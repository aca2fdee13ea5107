//! The CPU time and the allocations of a launch, against `hipModuleLaunchKernel` called directly.

use anyhow::{Context, Result, ensure};
use testkit::start_up::launch_costs;

const MOST_RATIO: f64 = 1.10;
const ROUNDS: u32 = 600;

pub fn run() -> Result<()> {
    let costs = launch_costs(ROUNDS);
    let (direct, shimmed): (Vec<_>, Vec<_>) = costs.iter().partition(|cost| cost.handle == "hip");
    let mut meets_goals = true;
    println!(
        "| Handle | Stream | HIP (ns) | Shim (ns) | Ratio | Allocations beyond HIP's |\n|---|---|--:|--:|--:|--:|"
    );
    for own in shimmed {
        let hip = direct.iter().find(|hip| hip.stream == own.stream).context("a baseline is missing")?;
        let (ratio, allocations) = (own.seconds / hip.seconds, own.allocations - hip.allocations);
        let (hip_time, own_time) = (hip.seconds * 1e9, own.seconds * 1e9);
        let is_repeated = own.handle != "first";
        let handle = if is_repeated { format!("`CU{}`", own.handle) } else { "`CUfunction`, each shape new".into() };
        println!("| {handle} | {} | {hip_time:.0} | {own_time:.0} | {ratio:.2} | {allocations} |", own.stream);
        meets_goals &= (ratio <= MOST_RATIO || !is_repeated) && allocations <= 0.0;
    }
    ensure!(meets_goals, "a launch allocates, or takes over {MOST_RATIO} times HIP's time");
    Ok(())
}
