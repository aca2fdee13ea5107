//! Where the parts of cuda-shim are: `bin` and `lib` side by side, or all in one folder as cargo leaves them.
//! On Windows they are always in one folder.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Installation {
    /// The folder of the part that is running.
    folder: PathBuf,
}

impl Installation {
    pub fn around(running_part: &Path) -> io::Result<Self> {
        let mut folder = dunce::canonicalize(running_part)?;
        folder.pop();
        Ok(Self { folder })
    }

    pub fn command(&self) -> PathBuf {
        self.part("bin", if cfg!(windows) { "cuda-shim.exe" } else { "cuda-shim" })
    }

    pub fn shim(&self) -> PathBuf {
        self.part("lib", if cfg!(windows) { "nvcuda.dll" } else { "libcuda_shim.so" })
    }

    pub fn software_gpu(&self) -> PathBuf {
        self.part("lib", "libsoft_gpu.so")
    }

    fn part(&self, usual_folder: &str, name: &str) -> PathBuf {
        let beside = self.folder.join(name);
        if cfg!(windows) || beside.exists() { beside } else { self.folder.with_file_name(usual_folder).join(name) }
    }
}
