//! Installs a pinned list of conda-forge packages into a folder, without a conda client or root.

mod download;
mod libstdcxx;
mod pins;
mod unpack;

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

/// Holds the pins of a finished installation.
const STAMP: &str = "pinned-packages.txt";

pub struct Component {
    pub title: &'static str,
    /// One package a line: SHA-256, size and path within the channel.
    pub pins: &'static str,
}

impl Component {
    pub fn is_installed(&self, folder: &Path) -> bool {
        fs::read_to_string(folder.join(STAMP)).is_ok_and(|stamp| stamp == self.pins)
    }

    /// Makes `folder` hold these packages. It appears whole or not at all, and racing callers install once.
    pub fn install(&self, folder: &Path) -> Result<()> {
        self.install_with(folder, |staging| libstdcxx::make_private(&staging.join("lib")))
    }

    /// The same for programs, which find their own libstdc++. Their libraries stay as they were packaged.
    pub fn install_unchanged(&self, folder: &Path) -> Result<()> {
        self.install_with(folder, |_| Ok(()))
    }

    fn install_with(&self, folder: &Path, adjust: fn(&Path) -> Result<()>) -> Result<()> {
        if self.is_installed(folder) {
            return Ok(());
        }
        self.install_exclusively(folder, adjust)
            .with_context(|| format!("cannot install {} in {}", self.title, folder.display()))
    }

    fn install_exclusively(&self, folder: &Path, adjust: fn(&Path) -> Result<()>) -> Result<()> {
        let parent = folder.parent().context("the folder has no parent")?;
        fs::create_dir_all(parent)?;
        let lock = File::create(folder.with_added_extension("lock"))?;
        lock.lock()?;
        if self.is_installed(folder) {
            return Ok(());
        }
        let replaces = folder.exists();
        anyhow::ensure!(!replaces || folder.join(STAMP).exists(), "the folder holds something else; move it away");

        // Under the lock, a fixed name lets this run clear what a killed one left.
        let staging = folder.with_added_extension("partial");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir(&staging)?;
        self.fetch_into(&staging, folder)?;
        adjust(&staging)?;
        fs::write(staging.join(STAMP), self.pins)?;
        if replaces {
            fs::remove_dir_all(folder)?;
        }
        Ok(fs::rename(&staging, folder)?)
    }

    fn fetch_into(&self, staging: &Path, final_folder: &Path) -> Result<()> {
        let pins = pins::parse(self.pins)?;
        let total_bytes = pins.iter().map(|pin| pin.bytes).sum();
        eprintln!("Installing {} ({} MB) in {}", self.title, total_bytes / 1_000_000, final_folder.display());
        let progress = ProgressBar::new(total_bytes)
            .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {wide_msg}")?);
        let channel = download::Channel::conda_forge();
        for pin in pins {
            progress.set_message(pin.path.to_owned());
            let package = channel.download(&pin, &progress).with_context(|| format!("cannot download {}", pin.path))?;
            unpack::unpack(package, staging, final_folder).with_context(|| format!("cannot unpack {}", pin.path))?;
        }
        progress.finish_and_clear();
        Ok(())
    }
}

/// Packages may hold read-only files, so this writes a new file with the old one's permissions.
fn overwrite(path: &Path, content: &[u8]) -> Result<()> {
    let permissions = fs::metadata(path)?.permissions();
    fs::remove_file(path)?;
    fs::write(path, content)?;
    Ok(fs::set_permissions(path, permissions)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EMPTY: Component = Component { title: "nothing", pins: "# no packages\n" };

    #[test]
    fn a_folder_of_the_users_is_never_replaced() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("rocm");
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("notes.txt"), "mine").unwrap();
        assert!(format!("{:#}", EMPTY.install(&folder).unwrap_err()).contains("holds something else"));
        assert_eq!(fs::read_to_string(folder.join("notes.txt")).unwrap(), "mine");
    }

    #[test]
    fn other_pins_replace_an_installation() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("rocm");
        Component { pins: "# older\n", ..EMPTY }.install(&folder).unwrap();
        assert!(!EMPTY.is_installed(&folder));
        EMPTY.install(&folder).unwrap();
        assert!(EMPTY.is_installed(&folder));
    }
}
