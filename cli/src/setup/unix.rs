//! Installs Debian's current ROCm, or conda-forge's older one where that cannot be had.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hip_backend::{Gpu, Release, Rocm};
use jit::Target;
use provision::debian::{Archive, Trust};
use provision::{Component, RECORD, Staging};

use super::{Setup, distribution};
use crate::conformance::TEST_KERNEL;
use crate::doctor::{self, probe};
use crate::{machine, output};

/// HIP's dependencies bring comgr, LLVM and ROCr, whatever their names are by then.
const DEBIAN_PACKAGES: &str = include_str!("../../packages/rocm-debian.txt");

const CONDA_FORGE: Component =
    Component { title: "ROCm 6.3.3 from conda-forge", pins: include_str!("../../packages/rocm-conda-forge.txt") };
const CONDA_FORGE_RELEASE: Release = Release(6, 3);

const KERNEL_TIME_LIMIT: Duration = Duration::from_secs(120);

impl Setup {
    pub fn run(self) -> Result<()> {
        let folder = Rocm::private_folder().context("there is no home folder; set XDG_DATA_HOME")?;
        if let Some(other) = Rocm::find().ok().filter(|rocm| !self.force && !rocm.is_from(&folder)) {
            match try_out(None) {
                Ok(_) => {
                    return output::line(format_args!("Nothing to install: {} will be used.", other.hip.display()));
                }
                Err(cause) => eprintln!("{} does not serve: {cause:#}", other.hip.display()),
            }
        }

        let device = self.install(&Staging::lock(&folder)?)?;
        let name = Rocm::find_in(&folder)?.release().map_or("ROCm".to_owned(), |release| format!("ROCm {release}"));
        output::line(format_args!("{name} is ready in {}: a kernel ran on {device}.", folder.display()))?;
        output::line(format_args!("Its packages are listed in {}.", folder.join(RECORD).display()))?;
        if let Err(obstacle) = doctor::usable_gpu() {
            output::line(format_args!("Programs cannot use the GPU yet: {obstacle:#}"))?;
        }
        match Rocm::find() {
            Ok(rocm) if rocm.is_from(&folder) => Ok(()),
            Ok(other) => {
                output::line(format_args!("{} is used until ROCM_PATH names that folder.", other.hip.display()))
            }
            Err(_) => output::line("It is not used until ROCM_PATH is unset or names that folder."),
        }
    }

    /// Returns the name of the device that ran the test kernel.
    fn install(&self, staging: &Staging) -> Result<String> {
        let named_mirror = self.mirror.clone().or_else(Archive::named_mirror);
        let is_explicit = named_mirror.is_some() || self.keyring.is_some();
        let mirror = named_mirror.map_or_else(Archive::machines_mirror, Ok);
        match mirror.and_then(|mirror| self.install_debians(&mirror, staging)) {
            Ok(device) => Ok(device),
            // Who names a source wants that one.
            Err(cause) if is_explicit => Err(cause.context("nothing was installed")),
            Err(cause) => {
                eprintln!("ROCm 7.2 or newer cannot be had from Debian: {cause:#}");
                try_out(Some(staging.folder())).or_else(|_| install_conda_forges(staging))
            }
        }
    }

    fn install_debians(&self, mirror: &str, staging: &Staging) -> Result<String> {
        let mut trust = Trust::in_debian();
        trust.takes_expired_indexes |= self.allow_expired;
        if self.keyring.is_some() {
            trust = Trust { keyring: self.keyring.clone(), fingerprints: Vec::new(), ..trust };
        }
        let archive = Archive::new(mirror, trust)?;
        let selection = archive.select(DEBIAN_PACKAGES)?;
        if selection.is_installed(staging.folder())
            && let Ok(device) = try_out(Some(staging.folder()))
        {
            return Ok(device);
        }
        selection.stage("ROCm", staging)?;
        commit_if_it_works(staging)
    }
}

fn install_conda_forges(staging: &Staging) -> Result<String> {
    let attempt = || {
        machine::ensure_suits_the_gpus(CONDA_FORGE_RELEASE)?;
        CONDA_FORGE.stage(staging)?;
        commit_if_it_works(staging)
    };
    attempt().or_else(|cause| {
        let command = distribution::how_to_install_rocm();
        bail!("{} is no substitute: {cause:#}\nName a Debian mirror with --mirror, or {command}.", CONDA_FORGE.title)
    })
}

fn commit_if_it_works(staging: &Staging) -> Result<String> {
    let device = try_out(Some(&staging.path()))?;
    staging.commit().with_context(|| format!("cannot replace {}", staging.folder().display()))?;
    Ok(device)
}

/// Compiles and runs a kernel with the ROCm in `root`, or with the one that programs get, and names the device.
///
/// The software GPU stands in for a Radeon that cannot be used yet, since no ROCm could mend that.
fn try_out(root: Option<&Path>) -> Result<String> {
    if let Some(release) = root.map_or_else(Rocm::find, Rocm::find_in)?.release() {
        machine::ensure_suits_the_gpus(release)?;
    }
    let has_radeon = matches!(doctor::usable_gpu(), Ok(Gpu::Hardware)) && !has_only_unsupported_gpus();
    let mut trial = probe::command()?;
    trial.env("CUDA_SHIM_DEVICE", if has_radeon { "gpu" } else { "soft" }).env("CUDA_CACHE_DISABLE", "1");
    for variable in ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"] {
        trial.env_remove(variable);
    }
    trial.envs(root.map(|root| ("ROCM_PATH", root)));
    let device = probe::run_case(trial, &TEST_KERNEL, KERNEL_TIME_LIMIT).context("the test kernel failed")?;
    Ok(device.trim().to_owned())
}

fn has_only_unsupported_gpus() -> bool {
    let gpus = hip_backend::architectures();
    !gpus.is_empty() && gpus.iter().all(|arch| arch.parse::<Target>().is_err())
}
