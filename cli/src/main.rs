//! The `cuda-shim` command.

mod cache;
mod check;
mod compile;
mod doctor;
mod inputs;
mod machine;
mod precompile;
mod run;
mod setup;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Runs unmodified CUDA programs on AMD GPUs.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  cuda-shim setup\n  cuda-shim run -- ./app")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Setup(setup::Setup),
    Doctor(doctor::Doctor),
    Check(check::Check),
    Compile(compile::Compile),
    Precompile(precompile::Precompile),
    Cache(cache::Cache),
    #[command(name = jit::worker::SUBCOMMAND, hide = true)]
    Worker,
}

fn main() -> ExitCode {
    dispatch(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("cuda-shim: {error:#}");
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(run) => return run.run(),
        Command::Doctor(doctor) => return doctor.run(),
        Command::Check(check) => return check.run(),
        Command::Precompile(precompile) => return precompile.run(),
        Command::Setup(setup) => setup.run()?,
        Command::Compile(compile) => compile.run()?,
        Command::Cache(cache) => cache.run()?,
        // SAFETY: no thread has been started and no file opened.
        Command::Worker => unsafe { jit::worker::main() }?,
    }
    Ok(ExitCode::SUCCESS)
}
