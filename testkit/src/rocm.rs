//! The releases of ROCm that the tests run on, installed outside the source tree at first use.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use provision::debian::{Archive, Trust};
use provision::{Component, RECORD, Staging};

use crate::toolkit::{installed, tool_folder};

const CONDA_FORGE: Component =
    Component { title: "ROCm 6.3.3 from conda-forge", pins: include_str!("../../cli/packages/rocm-conda-forge.txt") };

const ROCM_VARIABLE: &str = "CUDA_SHIM_TEST_ROCM";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestRocm {
    /// conda-forge's 6.3.3, with comgr 2 on LLVM 19. `cuda-shim setup` falls back on it.
    Llvm19,
    /// Debian's HIP 6.4, with comgr 3 on LLVM 21.
    Llvm21,
    /// What `cuda-shim setup` installs: Debian's 7.2, with comgr 3 on LLVM 22, or a later one.
    Current,
}

impl TestRocm {
    pub const ALL: [Self; 3] = [Self::Llvm19, Self::Llvm21, Self::Current];

    pub fn name(self) -> &'static str {
        match self {
            Self::Llvm19 => "6.3",
            Self::Llvm21 => "6.4",
            Self::Current => "7.2",
        }
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|rocm| rocm.name() == name);
        known.ok_or_else(|| format!("the tests' ROCms are {}", Self::ALL.map(Self::name).join(", ")))
    }

    /// The one that this run is meant for.
    pub fn expected() -> Option<Self> {
        std::env::var(ROCM_VARIABLE).ok().map(|name| Self::named(&name).unwrap_or_else(|cause| panic!("{cause}")))
    }

    /// The variables that put a test run on this ROCm.
    pub fn environment(self) -> [(&'static str, OsString); 2] {
        [("ROCM_PATH", self.root().into()), (ROCM_VARIABLE, self.name().into())]
    }

    /// A value for `ROCM_PATH`.
    pub fn root(self) -> PathBuf {
        let debians = |wanted| self.install_debians(wanted).unwrap_or_else(|error| panic!("{error:#}"));
        match self {
            Self::Llvm19 => installed("rocm-6.3", &CONDA_FORGE),
            Self::Llvm21 => {
                debians("libamdhip64-6 (>= 6.4~), libamd-comgr3 (<< 7.1~), libhiprtc6, libhiprtc-builtins6")
            }
            Self::Current => debians(include_str!("../../cli/packages/rocm-debian.txt")),
        }
    }

    /// What is there stays, however Debian moves on.
    fn install_debians(self, wanted: &str) -> Result<PathBuf> {
        let folder = tool_folder(&format!("rocm-{}", self.name()), wanted);
        let is_missing = || !folder.join(RECORD).exists();
        let staging = is_missing().then(|| Staging::lock(&folder)).transpose()?;
        if let Some(staging) = staging.filter(|_| is_missing()) {
            let mirror = Archive::named_mirror().map_or_else(Archive::machines_mirror, Ok)?;
            Archive::new(&mirror, Trust::in_debian())?.select(wanted)?.stage("ROCm", &staging)?;
            staging.commit()?;
        }
        Ok(folder)
    }
}
