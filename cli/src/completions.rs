//! `cuda-shim completions`.

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

/// Print a script that makes a shell complete these commands
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  source <(cuda-shim completions bash)\n  \
    cuda-shim completions fish > ~/.config/fish/completions/cuda-shim.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator would offer the hidden commands too.
        let all = crate::Arguments::command();
        let public = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let mut command = Command::new("cuda-shim").version(env!("CARGO_PKG_VERSION")).subcommands(public);
        let mut script = Vec::new();
        // Its bash script completes no options if the command's name has a hyphen.
        let name = if self.shell == Shell::Bash { "cuda_shim" } else { "cuda-shim" };
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        let script = String::from_utf8(script)?.replace("default cuda_shim", "default cuda-shim");
        crate::output::line(script.trim_end())
    }
}
