//! `cargo xtask dist`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use testkit::{dist, source};

const BUILT: [(&str, &str); 3] = [("bin", "cuda-shim"), ("lib", "libcuda_shim.so"), ("lib", "libsoft_gpu.so")];
const DOCUMENTS: [&str; 4] = ["README.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE"];
/// For programs that search folders for the driver.
const DRIVER_NAMES: [&str; 2] = ["lib/libcuda.so.1", "lib/libcuda.so"];

pub fn build() -> Result<()> {
    crate::run(crate::cargo().args(["build", "--release", "--workspace", "--exclude", "xtask"]))?;
    // Cargo puts this program beside the others, wherever its target folder is.
    let xtask = std::env::current_exe()?;
    for (folder, name) in BUILT {
        install(&xtask.with_file_name(name), &dist(folder))?;
    }
    for document in DOCUMENTS {
        install(&source(document), &dist(""))?;
    }
    for link in DRIVER_NAMES.map(dist).iter().filter(|link| !link.is_symlink()) {
        std::os::unix::fs::symlink("libcuda_shim.so", link)?;
    }
    Ok(())
}

/// Replaces the file by a rename, which leaves a program that is running it unharmed.
fn install(file: &Path, folder: &Path) -> Result<()> {
    let destination = folder.join(file.file_name().context("a file has no name")?);
    let partial = destination.with_added_extension("partial");
    fs::create_dir_all(folder)?;
    fs::copy(file, &partial).with_context(|| format!("cannot copy {}", file.display()))?;
    Ok(fs::rename(partial, destination)?)
}
