//! Installs packages into a folder, without root or a package manager: conda-forge's from a pinned list, and Debian's
//! by name.

mod conda;
pub mod debian;
mod download;
mod pins;
mod private_names;
mod staging;

use std::fs;
use std::path::Path;

use anyhow::Result;

pub use conda::Component;
pub use private_names::make_private;
pub use staging::{RECORD, Staging};

/// Packages may hold read-only files, so this writes a new file with the old one's permissions.
fn overwrite(path: &Path, content: &[u8]) -> Result<()> {
    let permissions = fs::metadata(path)?.permissions();
    fs::remove_file(path)?;
    fs::write(path, content)?;
    Ok(fs::set_permissions(path, permissions)?)
}
