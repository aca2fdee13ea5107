//! Finds the files that may hold kernels: those named, those under the folders named, and the libraries they link.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::linking::Linking;
use super::nvidia::Libraries;

/// Bounds what is read from a pipe or a device.
const MAX_STREAM_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Found {
    pub files: Vec<PathBuf>,
    pub libraries: Libraries,
    /// The libraries without which a program that was named cannot start.
    pub missing: Vec<String>,
    /// Real paths, since a library has several names.
    seen: HashSet<PathBuf>,
}

pub fn find(paths: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    for path in paths {
        if path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
            found.search(path);
        } else {
            found.add(path);
        }
    }
    // Libraries come last, so that those which are also under a named folder keep their names there.
    for file in found.files.clone() {
        found.add_libraries_of(&file, &[]);
    }
    found.missing = paths.iter().flat_map(|path| missing_libraries(path)).collect();
    Ok(found)
}

fn linking_of(file: &Path, inherited_rpath: &[PathBuf]) -> Option<Linking> {
    // A pipe can be read only once.
    Linking::of(file, &file.is_file().then(|| content(file).ok())??, inherited_rpath)
}

/// In the loader's order, since a library that is loaded serves every later need of its name.
fn missing_libraries(program: &Path) -> Vec<String> {
    let mut users = VecDeque::from_iter(linking_of(program, &[]).filter(|linking| linking.is_linux_program));
    let (mut names, mut missing) = (HashSet::new(), Vec::new());
    while let Some(user) = users.pop_front() {
        for name in user.needed.iter().filter(|&name| !Libraries::is_the_driver(name) && names.insert(name.clone())) {
            match user.find(name) {
                Some(library) => users.extend(linking_of(&library, &user.rpath)),
                None => missing.push(name.display().to_string()),
            }
        }
    }
    missing
}

/// It starts or makes kernels that cannot be seen here.
pub fn is_script(path: &Path, content: &[u8]) -> bool {
    content.starts_with(b"#!")
        || path.extension().is_some_and(|ending| ["py", "sh", "bat", "cmd"].iter().any(|&known| ending == known))
}

impl Found {
    fn is_new(&mut self, path: &Path) -> bool {
        self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }

    fn add(&mut self, path: &Path) -> bool {
        let is_new = self.is_new(path);
        self.files.extend(is_new.then(|| path.to_owned()));
        is_new
    }

    /// NVIDIA's own libraries are only noted: their gigabytes of kernels would not change the answer.
    fn search(&mut self, folder: &Path) {
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let examined = entry.map_err(anyhow::Error::from).and_then(|entry| {
                let path = entry.path();
                if path.is_file() && may_hold_kernels(path).with_context(|| path.display().to_string())? {
                    if !Libraries::includes(path) {
                        self.add(path);
                    } else if self.is_new(path) {
                        self.libraries.note_file(path);
                    }
                }
                Ok(())
            });
            if let Err(error) = examined {
                writeln!(std::io::stderr(), "cuda-shim: left out {error:#}").ok();
            }
        }
    }

    fn add_libraries_of(&mut self, file: &Path, inherited_rpath: &[PathBuf]) {
        let Some(linking) = linking_of(file, inherited_rpath) else { return };
        for name in &linking.needed {
            if Libraries::includes(name) {
                self.libraries.note_need(name, file);
            } else if let Some(library) = linking.find(name)
                && self.add(&library)
            {
                self.add_libraries_of(&library, &linking.rpath);
            }
        }
    }
}

fn may_hold_kernels(path: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(20).read_to_end(&mut start)?;
    let is_ptx = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ptx"));
    Ok(is_ptx && !start.is_empty() || jit::is_binary_image(&start))
}

/// A file is mapped, since little of a large library is ever looked at.
pub fn content(path: &Path) -> Result<Box<dyn Deref<Target = [u8]>>> {
    let read = || -> std::io::Result<Box<dyn Deref<Target = [u8]>>> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        if file.metadata()?.is_file()
            // SAFETY: like the loader, this relies on nobody rewriting a program while it is mapped.
            && let Ok(map) = unsafe { memmap2::Mmap::map(&file) }
        {
            return Ok(Box::new(map));
        }
        file.take(MAX_STREAM_BYTES).read_to_end(&mut bytes)?;
        Ok(Box::new(bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
