//! The libraries that an ELF or Windows file needs, and where the loader would find them. Unlike `ldd`, this runs nothing.

use std::path::{Path, PathBuf};

use object::LittleEndian;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::read::pe::PeFile64;

use crate::machine::library_folders;

pub struct Linking {
    /// Whether Linux would start it. A library's needs may be met by whatever loads it.
    pub is_linux_program: bool,
    pub needed: Vec<PathBuf>,
    /// It serves the needs of the needed libraries too.
    pub rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

impl Linking {
    pub fn of(path: &Path, bytes: &[u8], inherited_rpath: &[PathBuf]) -> Option<Self> {
        Self::of_elf(path, bytes, inherited_rpath).or_else(|| Self::of_windows(path, bytes, inherited_rpath))
    }

    /// DLLs are looked for beside the file and beside the program, where an application keeps its own.
    fn of_windows(path: &Path, bytes: &[u8], programs_folders: &[PathBuf]) -> Option<Self> {
        let imports = PeFile64::parse(bytes).ok()?.import_table().ok()??;
        let (mut libraries, mut needed) = (imports.descriptors().ok()?, Vec::new());
        while let Ok(Some(library)) = libraries.next() {
            let name = imports.name(library.name.get(LittleEndian)).ok()?;
            needed.push(String::from_utf8_lossy(name).into_owned().into());
        }
        let folder = std::path::absolute(path).ok()?.parent()?.to_owned();
        Some(Self {
            is_linux_program: false,
            needed,
            rpath: [&[folder], programs_folders].concat(),
            runpath: Vec::new(),
        })
    }

    fn of_elf(path: &Path, bytes: &[u8], inherited_rpath: &[PathBuf]) -> Option<Self> {
        let sections = FileHeader64::<LittleEndian>::parse(bytes).ok()?.sections(LittleEndian, bytes).ok()?;
        let (entries, strings) = sections.dynamic(LittleEndian, bytes).ok()??;
        let strings = sections.strings(LittleEndian, bytes, strings).ok()?;
        let texts = |tag| {
            let tagged = entries.iter().filter(move |entry| entry.tag32(LittleEndian) == Some(tag));
            tagged.filter_map(|entry| entry.string(LittleEndian, strings).ok()).map(String::from_utf8_lossy)
        };
        let real_path = path.canonicalize().ok()?;
        let origin = real_path.parent()?.to_string_lossy();
        let folders = |tag| -> Vec<PathBuf> {
            let expanded = |folder: &str| folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", &origin).into();
            texts(tag).flat_map(|list| list.split(':').map(expanded).collect::<Vec<_>>()).collect()
        };
        Some(Self {
            is_linux_program: sections.section_by_name(LittleEndian, b".interp").is_some(),
            needed: texts(DT_NEEDED).map(|name| name.into_owned().into()).collect(),
            rpath: [&folders(DT_RPATH), inherited_rpath].concat(),
            runpath: folders(DT_RUNPATH),
        })
    }

    pub fn find(&self, name: &Path) -> Option<PathBuf> {
        if name.components().count() > 1 {
            return name.canonicalize().ok().filter(|path| path.is_file());
        }
        let (users, systems) = library_folders();
        let rpath = self.rpath.iter().filter(|_| self.runpath.is_empty());
        let folders = rpath.chain(&users).chain(&self.runpath).chain(&systems);
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())?.canonicalize().ok()
    }
}
