//! On Linux the environment does it all.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::Error;

/// The program replaces this process, so signals and the exit code are its own. This returns only if it cannot.
pub fn run(words: &[OsString], shim: &Path) -> Result<i32, Error> {
    let mut command = Command::new(&words[0]);
    inject(command.args(&words[1..]), shim).map_err(Error::Injection)?;
    Err(Error::Start(command.exec()))
}

/// Makes `command` and its children use `shim`, whose folder must also hold it as `libcuda.so.1`.
///
/// The preload serves programs that ask the loader for the driver. The library path serves those that search
/// folders themselves.
pub fn inject(command: &mut Command, shim: &Path) -> io::Result<()> {
    let unusable = |why: &str| io::Error::other(format!("{} {why}", shim.display()));
    let (folder, name) =
        shim.parent().zip(shim.file_name()).filter(|_| shim.exists()).ok_or_else(|| unusable("is missing"))?;
    let has_any = |separators: &[u8]| shim.as_os_str().as_encoded_bytes().iter().any(|byte| separators.contains(byte));
    if has_any(b":;") {
        return Err(unusable("has `:` or `;` in its path, which the loader cannot take; move it"));
    }
    // LD_PRELOAD splits at spaces. A bare name is looked up on the library path, which does not.
    let preload = if has_any(b" ") { name } else { shim.as_os_str() };
    command.env("LD_PRELOAD", prepended(preload, env::var_os("LD_PRELOAD").map(|list| without(&list, name))));
    command.env("LD_LIBRARY_PATH", prepended(folder.as_os_str(), env::var_os("LD_LIBRARY_PATH")));
    Ok(())
}

/// A `run` inside another installation's `run` must not load two drivers.
fn without(preloads: &OsStr, name: &OsStr) -> OsString {
    let entries = preloads.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    let kept = entries.filter(|entry| !entry.is_empty() && Path::new(entry).file_name() != Some(name));
    kept.collect::<Vec<_>>().join(OsStr::new(":"))
}

/// An empty entry would stand for the working folder.
fn prepended(first: &OsStr, list: Option<OsString>) -> OsString {
    match list.filter(|list| !list.is_empty()) {
        Some(list) => [first, &list].join(OsStr::new(":")),
        None => first.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_shims_leave_the_preload() {
        let preloads = "/old/lib/libcuda_shim.so:/a/libone.so libcuda_shim.so libtwo.so";
        assert_eq!(without(preloads.as_ref(), "libcuda_shim.so".as_ref()), "/a/libone.so:libtwo.so");
    }
}
