//! Gives a component's libstdc++ a name of its own.
//!
//! A C++ program has already loaded the system's `libstdc++.so.6`, which may be too old for these libraries.
//! Under another name, the loader brings in the newer one beside it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

const USUAL_NAME: &str = "libstdc++.so.6";
/// As long as the usual one, so that it fits in the string table.
const PRIVATE_NAME: &str = "libstdcxx.so.6";

pub fn make_private(library_folder: &Path) -> Result<()> {
    let usual = library_folder.join(USUAL_NAME);
    if !usual.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(library_folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let mut library = fs::read(entry.path())?;
            if let Some(offset) = name_offset(&library) {
                library[offset..][..PRIVATE_NAME.len()].copy_from_slice(PRIVATE_NAME.as_bytes());
                crate::overwrite(&entry.path(), &library)?;
            }
        }
    }
    Ok(fs::rename(usual, library_folder.join(PRIVATE_NAME))?)
}

/// `DT_NEEDED`, `DT_SONAME` and the version requirements all share this one string.
fn name_offset(library: &[u8]) -> Option<usize> {
    let elf = ElfFile64::<Endianness>::parse(library).ok()?;
    let strings = elf.section_by_name(".dynstr")?;
    let position = memmem::find(strings.data().ok()?, format!("\0{USUAL_NAME}\0").as_bytes())?;
    Some(strings.file_range()?.0 as usize + position + 1)
}
