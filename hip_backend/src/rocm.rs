//! Where HIP and comgr are installed.

use std::env;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::SetupError;

/// Newest first.
const HIP_NAMES: [&str; 2] = ["libamdhip64.so.7", "libamdhip64.so.6"];
const COMGR_NAMES: [&str; 3] = ["libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"];
const SYSTEM_FOLDERS: [&str; 5] =
    ["/opt/rocm/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rocm {
    pub hip: PathBuf,
    pub comgr: PathBuf,
}

impl Rocm {
    /// Prefers the HIP that the process already has, since two must never meet. Then comes `ROCM_PATH`
    /// or, if that is unset, the system's folders. Last is what `cuda-shim setup` installed.
    pub fn find() -> Result<Self, SetupError> {
        let loaded = loaded_hip();
        let mut folders = match absolute_path_in("ROCM_PATH") {
            Some(root) => vec![root.join("lib"), root.join("lib64")],
            None => SYSTEM_FOLDERS.map(PathBuf::from).into(),
        };
        folders.extend(Self::private_folder().map(|root| root.join("lib")));
        if let Some(folder) = loaded.as_ref().and_then(|hip| hip.parent()) {
            folders.insert(0, folder.to_owned());
        }
        let in_folder = |folder: &PathBuf| {
            let hip = loaded.clone().or_else(|| first_present(folder, &HIP_NAMES))?;
            Some(Self { hip, comgr: first_present(folder, &COMGR_NAMES)? })
        };
        folders.iter().find_map(in_folder).ok_or_else(|| SetupError::NoRocm {
            searched: folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", "),
        })
    }

    /// Where `cuda-shim setup` installs.
    pub fn private_folder() -> Option<PathBuf> {
        let data = absolute_path_in("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?;
        Some(data.join("cuda-shim/rocm"))
    }
}

fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

fn first_present(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}

fn loaded_hip() -> Option<PathBuf> {
    HIP_NAMES.iter().find_map(|name| {
        // SAFETY: `RTLD_NOLOAD` runs no initialiser, and the symbol serves only as an address.
        let address = unsafe {
            *Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD).ok()?.get::<*const ()>(b"hipInit\0").ok()?
        };
        library_containing(address)
    })
}

/// The file of the loaded library that holds `address`.
///
/// The folder is the one that the loader noted. The name that it was given may be relative to an earlier working folder.
pub fn library_containing(address: *const ()) -> Option<PathBuf> {
    const RTLD_DL_LINKMAP: libc::c_int = 2;
    let path = |text: &CStr| PathBuf::from(OsStr::from_bytes(text.to_bytes()));
    let mut folder = [0_u8; libc::PATH_MAX as usize];
    // SAFETY: `dladdr1` accepts any address, its link map serves as a handle, and the folder fits `PATH_MAX`.
    let name = unsafe {
        let (mut info, mut library) = (std::mem::zeroed(), std::ptr::null_mut());
        let is_found = libc::dladdr1(address.cast(), &mut info, &mut library, RTLD_DL_LINKMAP) != 0
            && libc::dlinfo(library, libc::RTLD_DI_ORIGIN, folder.as_mut_ptr().cast()) == 0;
        is_found.then(|| path(CStr::from_ptr(info.dli_fname)))?
    };
    Some(path(CStr::from_bytes_until_nul(&folder).ok()?).join(name.file_name()?))
}
