//! The software GPU against the same work as scalar host code, and two threads against one.

use anyhow::{Result, bail, ensure};
use testkit::{RunExt, hip_program, hip_source};

const MOST_CPU_RATIO: f64 = 4.0;
const LEAST_SPEEDUP: f64 = 1.7;

/// Times are in seconds.
struct Timing {
    kind: String,
    kernel: String,
    host_cpu: f64,
    cpu: f64,
    wall: f64,
}

fn measure(threads: &str) -> Result<Vec<Timing>> {
    let mut program = hip_program("bench", &["-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize"]);
    let output = program.arg(hip_source("bench.hip")).env("SOFT_GPU_THREADS", threads).succeed().stdout;
    let timing = |line: &str| {
        let [kind, kernel, host_cpu, cpu, wall] = line.split(' ').collect::<Vec<_>>()[..] else {
            bail!("cannot read `{line}`")
        };
        Ok(Timing {
            kind: kind.into(),
            kernel: kernel.into(),
            host_cpu: host_cpu.parse()?,
            cpu: cpu.parse()?,
            wall: wall.parse()?,
        })
    };
    output.lines().map(timing).collect()
}

fn geometric_mean(values: &[f64]) -> f64 {
    values.iter().product::<f64>().powf(1.0 / values.len() as f64)
}

pub fn run() -> Result<()> {
    let (one, two) = (measure("1")?, measure("2")?);
    let ratios: Vec<_> = one.iter().map(|timing| timing.cpu / timing.host_cpu).collect();
    let speedups: Vec<_> = one.iter().zip(&two).map(|(one, two)| one.wall / two.wall).collect();
    println!(
        "| Kind | Kernel | Host (ms) | Software GPU (ms) | CPU time against the host's | Two threads against one |"
    );
    println!("|---|---|---|---|---|---|");
    for ((timing, ratio), speedup) in one.iter().zip(&ratios).zip(&speedups) {
        let (host, own) = (1e3 * timing.host_cpu, 1e3 * timing.cpu);
        println!("| {} | `{}` | {host:.1} | {own:.1} | {ratio:.2} | {speedup:.2} |", timing.kind, timing.kernel);
    }
    let speedup = geometric_mean(&speedups);
    println!("| | geometric mean | | | {:.2} | {speedup:.2} |", geometric_mean(&ratios));

    ensure!(
        ratios.iter().all(|&ratio| ratio <= MOST_CPU_RATIO),
        "a kernel takes over {MOST_CPU_RATIO} times the host's time"
    );
    ensure!(speedup >= LEAST_SPEEDUP, "two threads give less than {LEAST_SPEEDUP} times one; are two cores idle?");
    Ok(())
}
