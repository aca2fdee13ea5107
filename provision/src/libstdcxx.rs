//! Gives a component's libstdc++ a name of its own.
//!
//! A C++ program has already loaded the system's `libstdc++.so.6`, which may be too old for these libraries.
//! Under another name, the loader brings in the newer one beside it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;
use object::elf::{STB_GNU_UNIQUE, STB_WEAK, Sym64};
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
    let file = usual.canonicalize()?;
    crate::overwrite(&file, &without_unique_symbols(fs::read(&file)?)?)?;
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

/// The loader gives a process one copy of each unique symbol, even across libraries that are opened privately, as
/// Python opens its extensions. Two libstdc++ would then share the numbers of their locale facets, but not the facets.
fn without_unique_symbols(mut library: Vec<u8>) -> Result<Vec<u8>> {
    let symbols =
        ElfFile64::<Endianness>::parse(&library[..])?.section_by_name(".dynsym").and_then(|it| it.file_range());
    let (start, bytes) = symbols.context("libstdc++ has no symbols")?;
    for symbol in library[start as usize..][..bytes as usize].chunks_exact_mut(size_of::<Sym64<Endianness>>()) {
        let info = &mut symbol[std::mem::offset_of!(Sym64<Endianness>, st_info)];
        if *info >> 4 == STB_GNU_UNIQUE {
            *info = STB_WEAK << 4 | *info & 0xf;
        }
    }
    Ok(library)
}

/// `DT_NEEDED`, `DT_SONAME` and the version requirements all share this one string.
fn name_offset(library: &[u8]) -> Option<usize> {
    let elf = ElfFile64::<Endianness>::parse(library).ok()?;
    let strings = elf.section_by_name(".dynstr")?;
    let position = memmem::find(strings.data().ok()?, format!("\0{USUAL_NAME}\0").as_bytes())?;
    Some(strings.file_range()?.0 as usize + position + 1)
}
