//! The software GPU under AMD's own runtime and compiler, without the translator.

mod faults;
mod runtime;

use std::process::Command;

use testkit::{hip_program, hip_source};

/// A program of `tests/soft_gpu`, ready to be given the names of its cases.
fn cases(program: &str, optimisation: &str) -> Command {
    let mut command = hip_program(program, &[]);
    command.arg(hip_source(&format!("{program}.hip"))).arg(optimisation);
    command
}
