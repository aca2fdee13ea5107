//! Tells one build of a compiler from another, without loading it or reading all of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Key, Linking};

/// AMD's comgr contains LLVM. Those of Debian, Fedora and conda-forge load it, and it is upgraded by itself.
const LLVM_LIBRARIES: [&str; 3] = ["libLLVM", "libclang", "liblld"];
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
/// Rewritten whenever a library is installed in one of the loader's other folders.
const LOADERS_CACHE: &str = "/etc/ld.so.cache";

pub fn of_compiler(compiler: &Path) -> Key {
    let files = [compiler.to_owned()].into_iter().chain(llvm_libraries(compiler));
    let real_paths: BTreeSet<_> = files.map(|file| file.canonicalize().unwrap_or(file)).collect();
    let stamp = |file: &PathBuf| {
        let metadata = file.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()))
    };
    Key::of(&real_paths.iter().map(|file| (file.as_os_str(), stamp(file))).collect::<Vec<_>>())
}

/// Every file that the loader could take for one of them.
fn llvm_libraries(compiler: &Path) -> Vec<PathBuf> {
    let Some(linking) = Linking::of(compiler) else { return Vec::new() };
    let (origin, library_path) = (linking.origin.to_string_lossy(), std::env::var("LD_LIBRARY_PATH").ok());
    let lists = [&linking.rpath, &library_path, &linking.runpath].into_iter().flatten();
    let folders: Vec<_> = (lists.flat_map(|list| list.split(':')).chain(SYSTEM_FOLDERS))
        .map(|folder| PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)))
        .collect();
    let candidates = |name: &String| {
        let found: Vec<_> = folders.iter().map(|folder| folder.join(name)).filter(|file| file.exists()).collect();
        if found.is_empty() { vec![LOADERS_CACHE.into()] } else { found }
    };
    let is_of_llvm = |name: &&String| LLVM_LIBRARIES.iter().any(|start| name.starts_with(start));
    linking.needed.iter().filter(is_of_llvm).flat_map(candidates).collect()
}
