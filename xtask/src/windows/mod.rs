//! The Windows build's part of `cargo xtask dist` and `cargo xtask test`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use testkit::windows::{self, PACKAGES, Toolchain, Wine, require_program};
use testkit::{scratch, source};

use crate::dist::DOCUMENTS;
use crate::{notices, run};

const NAME: &str = concat!("cuda-shim-", env!("CARGO_PKG_VERSION"), "-x86_64-windows");

/// Makes the zip. Linux users have no need of it, so a lack of the tools is told and is not an error.
pub fn dist() -> Result<()> {
    match tools_for_the_zip() {
        Ok(toolchain) => println!("Built {}", zip(&toolchain, "release", &source("target"))?.display()),
        Err(lack) => println!("The Windows zip was not made: {lack:#}"),
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    let mut clippy = Toolchain::get()?.cargo("clippy", &windows::tested_profile());
    run(clippy.args(PACKAGES).args(["--", "-D", "warnings"]))
}

/// The tests would do this themselves, but with its progress hidden.
pub fn prepare_tests() -> Result<()> {
    let toolchain = tools_for_the_zip()?;
    Wine::get()?;
    windows::build(&toolchain, &windows::tested_profile(), &scratch("windows/build"))
}

fn tools_for_the_zip() -> Result<Toolchain> {
    require_program("zip", &["zip"])?;
    Toolchain::get()
}

/// The product with the manual and the examples, under one top folder.
fn zip(toolchain: &Toolchain, profile: &str, folder: &Path) -> Result<PathBuf> {
    let staging = tempfile::tempdir()?;
    let (top, archive) = (staging.path().join(NAME), folder.join(format!("{NAME}.zip")));
    windows::build(toolchain, profile, &top)?;
    notices::write("x86_64-pc-windows-gnu", &top)?;
    // `zip` follows links, and would add to an archive that exists.
    DOCUMENTS.iter().try_for_each(|name| std::os::unix::fs::symlink(source(name), top.join(name)))?;
    fs::remove_file(&archive).ok();
    run(Command::new("zip").current_dir(&staging).args(["--quiet", "--recurse-paths", "-X"]).arg(&archive).arg(NAME))?;
    Ok(archive)
}

#[cfg(test)]
mod tests {
    use testkit::RunExt;
    use testkit::windows::windows_path;

    use super::*;

    #[test]
    fn the_zip_works_where_it_is_unpacked() {
        let home = tempfile::tempdir().unwrap();
        let archive = zip(&tools_for_the_zip().unwrap(), &windows::tested_profile(), home.path()).unwrap();
        require_program("unzip", &["unzip"]).unwrap();
        Command::new("unzip").current_dir(&home).arg(archive).succeed();
        let top = home.path().join(NAME);
        assert!(top.join("docs/windows.md").is_file() && !top.join("docs").is_symlink());
        assert!(fs::read_to_string(top.join(notices::FILE_NAME)).unwrap().contains("detours-src/LICENSE"));

        // `cmd` starts only if nvcuda.dll, its first import, loads.
        let mut launcher = Wine::get().unwrap().command(windows_path(&top.join("cuda-shim.exe")));
        let finished = launcher.args(["run", "--", "cmd", "/c", "exit", "42"]).finish();
        assert_eq!(finished.status.code(), Some(42), "{finished}");
    }
}
