//! Where HIP and comgr are installed.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::{SetupError, absolute_path_in, platform};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rocm {
    pub hip: PathBuf,
    pub comgr: PathBuf,
}

/// A release of ROCm: major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl Release {
    /// The oldest that runs a supported GPU rightly.
    pub fn least_for(arch: &str) -> Self {
        match arch {
            // Older HIP does not know the last two, and older ROCr makes queues that Linux refuses on the first.
            "gfx1151" | "gfx1152" | "gfx1153" => Self(7, 2),
            // Older LLVM leaves out `s_wait_alu`.
            _ if arch.starts_with("gfx12") => Self(6, 4),
            _ => Self(6, 0),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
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
        let note = if chosen.is_some() { " No other folder is searched while ROCM_PATH is set." } else { "" };
        Self::first_in(&folders, loaded, note)
    }

    /// The installation in `root`, whatever this process would use.
    pub fn find_in(root: &Path) -> Result<Self, SetupError> {
        Self::first_in(&platform::folders_under(root), None, "")
    }

    fn first_in(folders: &[PathBuf], loaded_hip: Option<PathBuf>, note: &'static str) -> Result<Self, SetupError> {
        let in_folder = |folder: &PathBuf| {
            let hip = loaded_hip.clone().or_else(|| first_present(folder, &platform::HIP_NAMES))?;
            Some(Self { hip, comgr: platform::comgr_in(folder)? })
        };
        folders.iter().find_map(in_folder).ok_or_else(|| SetupError::NoRocm {
            note,
            searched: folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", "),
        })
    }

    /// The value of `ROCM_PATH`.
    pub fn chosen_root() -> Option<PathBuf> {
        absolute_path_in("ROCM_PATH")
    }

    /// Whether this HIP is that of the installation in `root`.
    pub fn is_from(&self, root: &Path) -> bool {
        Self::find_in(root).is_ok_and(|there| there.hip.canonicalize().ok() == self.hip.canonicalize().ok())
    }

    /// Read from a name such as `libamdhip64.so.7.2.53211`, since a HIP that cannot start does not tell.
    pub fn release(&self) -> Option<Release> {
        let file = self.hip.canonicalize().ok()?;
        let mut numbers = file.file_name()?.to_str()?.split_once(".so.")?.1.split('.').map(str::parse);
        Some(Release(numbers.next()?.ok()?, numbers.next()?.ok()?))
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
