//! The steps from LLVM IR to a code object, and LLVM's options in each.

use hip_backend::comgr::{PROBE_ARCH, PROBE_IR};

use super::tool::{Output, Tool};
use crate::Error;

/// LLVM's verifier is off unless asked for.
const COMPILER_OPTIONS: [&str; 3] = ["-O1", "-mcode-object-version=5", "-fverify-intermediate-code"];
const NO_PASSES: [&str; 2] = ["-Xclang", "-disable-llvm-passes"];
const LINKER_OPTIONS: [&str; 3] = ["--lto-CGO1", "--disable-verify", "--threads=1"];
const BACK_END_OPTIONS: [&str; 3] = [
    // Of what the levels above 1 add, only the merging of neighbouring accesses pays for its time.
    "-amdgpu-load-store-vectorizer=1",
    // LLVM 19's pass that shortens live ranges across divergent branches gives wrong results in some large functions.
    "-amdgpu-opt-vgpr-liverange=0",
    // This pass moves loads past barriers, and `v_permlane` into branches where the lanes that it reads are switched off.
    "-disable-machine-sink",
];
/// Values that live through all of a dispatcher loop take LLVM quadratic time to coalesce. This leaves a few more copies.
const DISPATCHER_OPTION: &str = "-large-interval-freq-threshold=32";

/// The passes that still gain something on PTX, which comes optimised. `-O1` repeats many of them.
const PASSES: &str = "cgscc(inline,function-attrs,function(amdgpu-promote-alloca-to-vector,sroa,early-cse<memssa>,\
    instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(licm),early-cse,infer-alignment)),\
    deadargelim,globaldce,rpo-function-attrs,amdgpu-attributor";
/// An unknown pass would end the process, and names change between versions of LLVM.
const VERSIONS_WITH_PASSES: [u32; 4] = [19, 20, 21, 22];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipeline {
    /// The linker optimises and generates the code, since only it takes a list of passes.
    OwnPasses,
    Standard,
}

/// One module to compile.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub tool: &'a Tool,
    pub llvm_ir: &'a str,
    pub arch: &'a str,
    pub has_dispatcher: bool,
}

impl Pipeline {
    pub fn probe(tool: &Tool) -> Self {
        let task = Task::probe(tool, PROBE_IR);
        let version = task.code_object(Self::Standard).ok().and_then(|code_object| linker_version(&code_object));
        let has_passes = version.is_some_and(|version| VERSIONS_WITH_PASSES.contains(&version));
        if has_passes && task.code_object(Self::OwnPasses).is_ok() { Self::OwnPasses } else { Self::Standard }
    }
}

impl<'a> Task<'a> {
    pub fn probe(tool: &'a Tool, llvm_ir: &'a str) -> Self {
        Self { tool, llvm_ir, arch: PROBE_ARCH, has_dispatcher: false }
    }

    pub fn code_object(self, pipeline: Pipeline) -> Result<Vec<u8>, Error> {
        match pipeline {
            Pipeline::OwnPasses => self.through_linker(&[]),
            Pipeline::Standard => {
                self.tool.link(&self.generate(self.llvm_ir.as_bytes(), &[], Output::Object)?, self.arch, &[])
            }
        }
    }

    pub fn assembly(self, pipeline: Pipeline) -> Result<Vec<u8>, Error> {
        match pipeline {
            Pipeline::OwnPasses => {
                self.generate(&self.through_linker(&["--plugin-opt=emit-llvm"])?, &NO_PASSES, Output::Assembly)
            }
            Pipeline::Standard => self.generate(self.llvm_ir.as_bytes(), &[], Output::Assembly),
        }
    }

    fn back_end_options(self) -> Vec<&'static str> {
        let options = BACK_END_OPTIONS.into_iter().chain(self.has_dispatcher.then_some(DISPATCHER_OPTION));
        options.flat_map(|option| ["-mllvm", option]).collect()
    }

    fn generate(self, module: &[u8], more: &[&str], output: Output) -> Result<Vec<u8>, Error> {
        self.tool.compile(module, self.arch, &[&COMPILER_OPTIONS[..], &self.back_end_options(), more].concat(), output)
    }

    fn through_linker(self, more: &[&str]) -> Result<Vec<u8>, Error> {
        let to_bitcode = [&COMPILER_OPTIONS[..], &NO_PASSES, &["-emit-llvm"]].concat();
        let bitcode = self.tool.compile(self.llvm_ir.as_bytes(), self.arch, &to_bitcode, Output::Object)?;
        let (passes, cpu) = (format!("--lto-newpm-passes={PASSES}"), format!("--plugin-opt=mcpu={}", self.arch));
        let options = [&[passes.as_str(), &cpu][..], &LINKER_OPTIONS, &self.back_end_options(), more].concat();
        let options: Vec<_> = options.into_iter().flat_map(|option| ["-Xlinker", option]).collect();
        self.tool.link(&bitcode, self.arch, &options)
    }
}

/// The linker signs its output, as in `Linker: AMD LLD 20.0.0`.
fn linker_version(code_object: &[u8]) -> Option<u32> {
    let text = String::from_utf8_lossy(code_object);
    text.split_once("LLD ")?.1.split_once('.')?.0.parse().ok()
}
