//! `cuda-shim setup`.

use anyhow::{Context, Result};
use hip_backend::Rocm;

use crate::output;

/// Install AMD's HIP and comgr for this user, unless ROCm is installed
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim setup\n  cuda-shim setup --force")]
pub struct Setup {
    /// Install them even beside a ROCm; set ROCM_PATH to choose between the two
    #[arg(long)]
    force: bool,
}

impl Setup {
    #[cfg(windows)]
    pub fn run(self) -> Result<()> {
        const SOURCE: &str = "on Windows, HIP and comgr come with the Radeon driver, and `setup` installs nothing";
        anyhow::ensure!(!self.force, SOURCE);
        output::line(format_args!("Nothing to install: {} will be used.", Rocm::find().context(SOURCE)?.hip.display()))
    }

    #[cfg(unix)]
    pub fn run(self) -> Result<()> {
        const ROCM: provision::Component =
            provision::Component { title: "HIP 6.3.3 and comgr", pins: include_str!("../packages/rocm.txt") };
        let folder = Rocm::private_folder().context("there is no home folder; set XDG_DATA_HOME")?;
        match Rocm::find() {
            Ok(rocm) if !self.force && !rocm.hip.starts_with(&folder) => {
                output::line(format_args!("Nothing to install: {} will be used.", rocm.hip.display()))
            }
            _ => {
                ROCM.install(&folder)?;
                output::line(format_args!("{} are ready in {}.", ROCM.title, folder.display()))?;
                match Rocm::find().ok().filter(|rocm| !rocm.hip.starts_with(&folder)) {
                    Some(other) => {
                        output::line(format_args!("{} is used until ROCM_PATH names that folder.", other.hip.display()))
                    }
                    None => Ok(()),
                }
            }
        }
    }
}
