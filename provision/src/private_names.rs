//! Gives names of their own to the libraries of which a program may hold another build.
//!
//! The loader takes any loaded library of the right name. A C++ program's `libstdc++.so.6` may be too old for ours. A
//! program's LLVM has clang's options registered already, and aborts when comgr registers them again.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use memchr::memmem;
use object::elf::{STB_GNU_UNIQUE, STB_WEAK, Sym64};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

/// Each private name is as long as the usual one, so that it fits in the string table.
const LIBSTDCXX: [&str; 2] = ["libstdc++.so.6", "libstdcxx.so.6"];
const PARTS_OF_LLVM: [&str; 3] = ["libLLVM", "libclang-cpp", "liblld"];

pub fn make_private(folder: &Path) -> Result<()> {
    let names: Vec<_> =
        fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    let has_comgr = names.iter().any(|name| name.starts_with("libamd_comgr."));
    let private_name = |name: &String| match name.strip_prefix("lib") {
        _ if name == LIBSTDCXX[0] => Some(LIBSTDCXX[1].to_owned()),
        Some(rest) if has_comgr && rest.contains(".so") && PARTS_OF_LLVM.iter().any(|part| name.starts_with(part)) => {
            Some(format!("own{rest}"))
        }
        _ => None,
    };
    let renamed: Vec<_> = names.iter().filter_map(|name| Some((name, private_name(name)?))).collect();
    let originals: Vec<_> = renamed.iter().filter_map(|(name, _)| folder.join(name).canonicalize().ok()).collect();
    for path in names.iter().map(|name| folder.join(name)).filter(|path| path.is_file() && !path.is_symlink()) {
        let mut library = fs::read(&path)?;
        let places: Vec<_> =
            renamed.iter().filter_map(|(usual, private)| Some((name_offset(&library, usual)?, private))).collect();
        for (offset, private) in &places {
            library[*offset..][..private.len()].copy_from_slice(private.as_bytes());
        }
        if !places.is_empty() {
            let is_original = originals.contains(&path.canonicalize()?);
            crate::overwrite(&path, &if is_original { without_unique_symbols(library)? } else { library })?;
        }
    }
    for (usual, private) in renamed.iter().filter(|(_, private)| !folder.join(private).is_symlink()) {
        // LLVM's own programs still find it by its usual name.
        if *usual == LIBSTDCXX[0] {
            fs::rename(folder.join(usual), folder.join(private))
        } else {
            symlink(usual, folder.join(private))
        }?;
    }
    Ok(())
}

/// The loader gives a process one copy of each unique symbol, even across libraries that are opened privately, as
/// Python opens its extensions. Two libstdc++ would then share the numbers of their locale facets, but not the facets.
fn without_unique_symbols(mut library: Vec<u8>) -> Result<Vec<u8>> {
    let symbols =
        ElfFile64::<Endianness>::parse(&library[..])?.section_by_name(".dynsym").and_then(|it| it.file_range());
    let (start, bytes) = symbols.context("a library has no symbols")?;
    for symbol in library[start as usize..][..bytes as usize].chunks_exact_mut(size_of::<Sym64<Endianness>>()) {
        let info = &mut symbol[std::mem::offset_of!(Sym64<Endianness>, st_info)];
        if *info >> 4 == STB_GNU_UNIQUE {
            *info = STB_WEAK << 4 | *info & 0xf;
        }
    }
    Ok(library)
}

/// `DT_NEEDED`, `DT_SONAME` and the version requirements all share this one string.
fn name_offset(library: &[u8], name: &str) -> Option<usize> {
    let elf = ElfFile64::<Endianness>::parse(library).ok()?;
    let strings = elf.section_by_name(".dynstr")?;
    let position = memmem::find(strings.data().ok()?, format!("\0{name}\0").as_bytes())?;
    Some(strings.file_range()?.0 as usize + position + 1)
}
