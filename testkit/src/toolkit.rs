//! NVIDIA's compilers, installed outside the source tree at first use.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use provision::Component;

use crate::RunExt;

pub struct Toolkit {
    name: &'static str,
    component: Component,
}

pub const CUDA_12: Toolkit = Toolkit {
    name: "cuda-12",
    component: Component { title: "NVIDIA's CUDA 12.9 compiler", pins: include_str!("../packages/cuda-12.txt") },
};

pub const CUDA_13: Toolkit = Toolkit {
    name: "cuda-13",
    component: Component { title: "NVIDIA's CUDA 13.2 compiler", pins: include_str!("../packages/cuda-13.txt") },
};

const HOST_COMPILER: Component = Component { title: "GCC 12, for nvcc", pins: include_str!("../packages/gcc-12.txt") };

fn host_compiler() -> PathBuf {
    installed("gcc-12", &HOST_COMPILER).join("bin/x86_64-conda-linux-gnu-g++")
}

/// The folder of a component that only development needs, installed if it is not yet.
pub fn installed(name: &str, component: &Component) -> PathBuf {
    let folder = tool_folder(name, component.pins);
    component.install(&folder).unwrap_or_else(|error| panic!("{error:#}"));
    folder
}

/// Checkouts with different pins must not replace each other's tools.
pub(crate) fn tool_folder(name: &str, pins: &str) -> PathBuf {
    let cache =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let version = blake3::hash(pins.as_bytes()).to_hex();
    cache.expect("there is no home folder").join("cuda-shim-dev").join(format!("{name}-{version:.8}"))
}

impl Toolkit {
    pub fn root(&self) -> PathBuf {
        installed(self.name, &self.component)
    }

    pub fn include(&self) -> PathBuf {
        self.root().join("targets/x86_64-linux/include")
    }

    /// Such as `nvcc`, `ptxas` or `fatbinary`.
    pub fn tool(&self, name: &str) -> Command {
        let mut tool = Command::new(self.root().join("bin").join(name));
        tool.env("NVCC_CCBIN", host_compiler());
        tool
    }

    /// Runs `nvcc source flags -o OUTPUT`, and returns the output.
    ///
    /// The output is kept until the source, a file among the flags, or a file that they include in quotes changes.
    pub fn build(&self, source: &Path, flags: &[&str]) -> PathBuf {
        let folder = source.parent().expect("a source is in a folder");
        let mut inputs = BTreeMap::new();
        let in_flags = flags.iter().map(|flag| folder.join(flag)).filter(|path| path.is_file());
        in_flags.chain([source.to_owned()]).for_each(|file| read_with_includes(&file, &mut inputs));

        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{} {} {flags:?}", self.component.pins, HOST_COMPILER.pins).as_bytes());
        for bytes in inputs.values() {
            hasher.update(bytes);
        }
        let stem = source.file_stem().expect("a source has a name").display();
        let output = crate::scratch(self.name).join(format!("{stem}-{:.12}", hasher.finalize().to_hex()));

        let _lock = lock_beside(&output).expect("cannot lock");
        if !output.exists() {
            let partial = output.with_added_extension("partial");
            let mut nvcc = self.tool("nvcc");
            nvcc.current_dir(folder).arg(source).args(flags).arg("-I").arg(crate::headers());
            nvcc.arg("-o").arg(&partial).succeed();
            fs::rename(partial, &output).expect("cannot rename nvcc's output");
        }
        output
    }
}

fn read_with_includes(file: &Path, contents: &mut BTreeMap<PathBuf, Vec<u8>>) {
    let read = fs::canonicalize(file).and_then(|file| Ok((fs::read(&file)?, file)));
    let (bytes, file) = read.unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    let text = String::from_utf8_lossy(&bytes).into_owned();
    if contents.insert(file.clone(), bytes).is_none() {
        let names = text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
        for name in names {
            let beside = file.with_file_name(name);
            read_with_includes(&if beside.exists() { beside } else { crate::headers().join(name) }, contents);
        }
    }
}

/// Keeps other processes from making `path` until the result is dropped.
pub(crate) fn lock_beside(path: &Path) -> std::io::Result<fs::File> {
    let lock = fs::File::create(path.with_added_extension("lock"))?;
    lock.lock().map(|()| lock)
}
