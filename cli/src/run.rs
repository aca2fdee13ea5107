//! `cuda-shim run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Result;

/// Run a program, and its children, with the shim as their CUDA driver
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim run -- ./app --size 1024\n  cuda-shim run -- python train.py")]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    /// The program replaces this process, so signals and the exit code are its own.
    pub fn run(self) -> Result<ExitCode> {
        let mut command = Command::new(&self.command[0]);
        zluda_inject::inject(command.args(&self.command[1..]), &crate::machine::installation()?.shim())?;
        let error = command.exec();
        eprintln!("cuda-shim: cannot run {}: {error}", self.command[0].display());
        // As shells report these.
        Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
    }
}
