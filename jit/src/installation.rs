//! Where the parts of cuda-shim are: `bin` and `lib` side by side, or all in one folder as cargo leaves them.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Installation {
    /// The folder of the part that is running.
    folder: PathBuf,
}

impl Installation {
    pub fn around(running_part: &Path) -> io::Result<Self> {
        let mut folder = running_part.canonicalize()?;
        folder.pop();
        Ok(Self { folder })
    }

    pub fn command(&self) -> PathBuf {
        self.part("bin", "cuda-shim")
    }

    pub fn shim(&self) -> PathBuf {
        self.part("lib", "libcuda_shim.so")
    }

    pub fn software_gpu(&self) -> PathBuf {
        self.part("lib", "libsoft_gpu.so")
    }

    fn part(&self, usual_folder: &str, name: &str) -> PathBuf {
        let beside = self.folder.join(name);
        if beside.exists() { beside } else { self.folder.with_file_name(usual_folder).join(name) }
    }
}
