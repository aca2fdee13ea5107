//! What turns LLVM IR into machine code, and what its version needs.

use std::ffi::OsString;
use std::path::Path;

use hip_backend::comgr::Comgr;
use ptx_translate::{Dialect, Translation};
use serde::{Deserialize, Serialize};

use super::pipeline::{Pipeline, Task};
use super::tool::{Tool, failed};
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
    pipeline: Pipeline,
    pub dialect: Dialect,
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
        let dialect = match Task::probe(&tool, DIALECT_PROBE).assembly(Pipeline::Standard) {
            Ok(_) => Dialect::DenormalFpenv,
            Err(_) => Dialect::DenormalAttribute,
        };
        Ok(LoadedBackend { pipeline: Pipeline::probe(&tool), tool, dialect })
    }
}

impl LoadedBackend {
    pub fn code_object(&self, translation: &Translation, arch: &str) -> Result<Vec<u8>, Error> {
        self.task(translation, arch).code_object(self.pipeline)
    }

    pub fn assembly(&self, translation: &Translation, arch: &str) -> Result<String, Error> {
        String::from_utf8(self.task(translation, arch).assembly(self.pipeline)?).map_err(failed)
    }

    fn task<'a>(&'a self, translation: &'a Translation, arch: &'a str) -> Task<'a> {
        Task { tool: &self.tool, llvm_ir: &translation.llvm_ir, arch, has_dispatcher: translation.has_dispatcher }
    }
}
