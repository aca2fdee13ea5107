//! Where HIP and comgr are installed.

use std::env;
use std::path::{Path, PathBuf};

use crate::{SetupError, absolute_path_in, platform};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rocm {
    pub hip: PathBuf,
    pub comgr: PathBuf,
}

impl Rocm {
    /// Prefers the HIP that the process already has, since two must never meet. Otherwise `ROCM_PATH` decides. If that
    /// is unset, the system's folders come before what `cuda-shim setup` installed.
    pub fn find() -> Result<Self, SetupError> {
        let (loaded, chosen) = (platform::loaded_hip(), Self::chosen_root());
        let mut folders = chosen.as_deref().map_or_else(platform::default_folders, platform::folders_under);
        if let Some(folder) = loaded.as_ref().and_then(|hip| hip.parent()) {
            folders.insert(0, folder.to_owned());
        }
        let in_folder = |folder: &PathBuf| {
            let hip = loaded.clone().or_else(|| first_present(folder, &platform::HIP_NAMES))?;
            Some(Self { hip, comgr: platform::comgr_in(folder)? })
        };
        folders.iter().find_map(in_folder).ok_or_else(|| SetupError::NoRocm {
            note: if chosen.is_some() { " No other folder is searched while ROCM_PATH is set." } else { "" },
            searched: folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", "),
        })
    }

    /// The value of `ROCM_PATH`.
    pub fn chosen_root() -> Option<PathBuf> {
        absolute_path_in("ROCM_PATH")
    }

    /// Whether this HIP is that of the installation in `root`.
    pub fn is_from(&self, root: &Path) -> bool {
        let real = |hip: &Path| hip.canonicalize().ok();
        let mut hips = platform::folders_under(root).into_iter().flat_map(|folder| platform::HIP_NAMES.map(|name| folder.join(name)));
        hips.any(|hip| real(&hip).is_some_and(|hip| Some(hip) == real(&self.hip)))
    }

    /// What to tell the user if `ROCM_PATH` could not be obeyed.
    pub fn warning(&self) -> Option<String> {
        Self::chosen_root().filter(|root| !self.is_from(root))?;
        Some(format!("ROCM_PATH is ignored, because the program has already loaded {}", self.hip.display()))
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
