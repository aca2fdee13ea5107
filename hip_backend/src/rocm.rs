//! Where HIP and comgr are installed.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Gpu, SetupError, absolute_path_in, platform};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rocm {
    pub hip: PathBuf,
    pub comgr: PathBuf,
}

impl Rocm {
    /// For the GPU that this machine uses.
    pub fn find() -> Result<Self, SetupError> {
        Self::find_for(Gpu::choose().unwrap_or(Gpu::Hardware))
    }

    /// Prefers the HIP that the process already has, since two must never meet. Then comes `ROCM_PATH`
    /// or, if that is unset, the system's folders. Last is what `cuda-shim setup` installed.
    pub fn find_for(gpu: Gpu) -> Result<Self, SetupError> {
        let loaded = platform::loaded_hip();
        let mut folders = platform::rocm_folders();
        if let Some(folder) = loaded.as_ref().and_then(|hip| hip.parent()) {
            folders.insert(0, folder.to_owned());
        }
        // HIP 7 needs functions of the HSA runtime that the software GPU lacks.
        let needs_hip_6 = gpu == Gpu::Software;
        let names = &platform::HIP_NAMES[usize::from(needs_hip_6)..];
        let in_folder = |folder: &PathBuf| {
            let hip = loaded.clone().or_else(|| first_present(folder, names))?;
            Some(Self { hip, comgr: platform::comgr_in(folder)? })
        };
        folders.iter().find_map(in_folder).ok_or_else(|| SetupError::NoRocm {
            note: if needs_hip_6 { " The software GPU needs HIP 6." } else { "" },
            searched: folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", "),
        })
    }

    /// Where `cuda-shim setup` installs.
    pub fn private_folder() -> Option<PathBuf> {
        let data = absolute_path_in("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))?;
        Some(data.join("cuda-shim/rocm"))
    }
}

pub(crate) fn first_present(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.exists())
}
