//! The software GPU under AMD's own runtime and compiler, without the translator.

#![allow(clippy::panic, reason = "a panic is how a test fails")]

mod compiled;
mod decoder;
mod faults;
mod llvm;
mod programs;
mod pseudo_code;
mod runtime;

use std::process::Command;

use testkit::{hip_program, hip_source};

/// A program of `tests/soft_gpu`, ready to be given the names of its cases.
fn cases(program: &str, optimisation: &str) -> Command {
    let mut command = hip_program(program, &[]);
    command.arg(hip_source(&format!("{program}.hip"))).arg(optimisation);
    command
}

fn implemented() -> impl Iterator<Item = &'static soft_gpu::isa::Opcode> {
    soft_gpu::isa::opcodes().filter(|opcode| opcode.is_implemented())
}
