//! What turns LLVM IR into machine code: comgr, or a clang that stands in for the comgr of a newer ROCm.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hip_backend::comgr::{CODEGEN_OPTIONS, Comgr};
use ptx_translate::Dialect;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// Parses only in the dialect that has `denormal_fpenv`. The other spelling is silently ignored there.
const DIALECT_PROBE: &str = "target triple = \"amdgcn-amd-amdhsa\"\n\
    define amdgpu_kernel void @probe() denormal_fpenv(float: preservesign) { ret void }\n";

#[derive(Serialize, Deserialize)]
pub enum Backend {
    Comgr(OsString),
    Clang(OsString),
}

pub struct LoadedBackend {
    tool: Tool,
    pub dialect: Dialect,
}

enum Tool {
    Comgr(Comgr),
    Clang(PathBuf),
}

impl Backend {
    pub fn path(&self) -> &Path {
        let (Self::Comgr(path) | Self::Clang(path)) = self;
        Path::new(path)
    }

    pub fn load(&self) -> Result<LoadedBackend, Error> {
        let tool = match self {
            Self::Comgr(_) => {
                Tool::Comgr(Comgr::load(self.path()).map_err(|cause| ErrorKind::NoCompiler.because(cause))?)
            }
            Self::Clang(path) => Tool::Clang(path.into()),
        };
        let mut backend = LoadedBackend { tool, dialect: Dialect::DenormalAttribute };
        if backend.assembly(DIALECT_PROBE, "gfx1030").is_ok() {
            backend.dialect = Dialect::DenormalFpenv;
        }
        Ok(backend)
    }
}

impl LoadedBackend {
    pub fn code_object(&self, llvm_ir: &str, arch: &str) -> Result<Vec<u8>, Error> {
        match &self.tool {
            Tool::Comgr(comgr) => comgr.code_object(llvm_ir, arch).map_err(failed),
            Tool::Clang(clang) => run_clang(clang, llvm_ir, arch, &[]),
        }
    }

    pub fn assembly(&self, llvm_ir: &str, arch: &str) -> Result<String, Error> {
        let text = match &self.tool {
            Tool::Comgr(comgr) => comgr.assembly(llvm_ir, arch).map_err(failed),
            Tool::Clang(clang) => run_clang(clang, llvm_ir, arch, &["-S"]),
        };
        String::from_utf8(text?).map_err(failed)
    }
}

fn failed(cause: impl ToString) -> Error {
    ErrorKind::CompilerFailed.because(cause)
}

fn run_clang(clang: &Path, llvm_ir: &str, arch: &str, options: &[&str]) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir().map_err(failed)?;
    let (input, output) = (folder.path().join("kernel.ll"), folder.path().join("output"));
    fs::write(&input, llvm_ir).map_err(failed)?;
    let run = Command::new(clang)
        .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", &format!("-mcpu={arch}")])
        .args(CODEGEN_OPTIONS.iter().chain(options))
        .args([&input, Path::new("-o"), &output])
        .output()
        .map_err(|cause| {
            ErrorKind::NoCompiler.because(format!("cannot run CUDA_SHIM_CLANG, {}: {cause}", clang.display()))
        })?;
    if !run.status.success() {
        return Err(failed(String::from_utf8_lossy(&run.stderr)));
    }
    fs::read(output).map_err(failed)
}
