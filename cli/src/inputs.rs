//! The modules in the files that a user names, and work on all their kernels at once.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use jit::{Compiler, Image, Module};
use parking_lot::Mutex;

/// The files named, and the programs, libraries and GPU code under the folders named.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in paths.iter().flat_map(|path| walkdir::WalkDir::new(path).sort_by_file_name()) {
        let entry = entry?;
        let is_named = entry.depth() == 0;
        if (is_named && !entry.path().is_dir()) || (entry.file_type().is_file() && may_hold_kernels(entry.path())) {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn may_hold_kernels(path: &Path) -> bool {
    let mut start = [0; 20];
    let is_readable =
        fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start)).is_ok();
    is_readable && (path.extension().is_some_and(|extension| extension == "ptx") || jit::is_binary_image(&start))
}

/// Each module of a file, from the PTX that a running program would be given.
pub fn modules(compiler: &Compiler, path: &Path) -> Result<Vec<Result<Module, jit::Error>>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let capability = jit::compute_capability().map_err(|message| anyhow!(message))?;
    Ok(match Image::all_in(&bytes) {
        Ok(images) => images.iter().map(|image| Ok(compiler.describe_best(image.choices(capability)?)?.0)).collect(),
        Err(error) => vec![Err(error)],
    })
}

pub struct Refusal {
    /// Absent if the whole module is refused.
    pub kernel: Option<String>,
    pub error: jit::Error,
}

#[derive(Default)]
pub struct Outcome {
    pub kernels: usize,
    pub refusals: Vec<Refusal>,
}

impl Outcome {
    pub fn passed(&self) -> usize {
        self.kernels - self.refusals.iter().filter(|refusal| refusal.kernel.is_some()).count()
    }
}

/// Does `work` for each kernel of a file, on all cores.
pub fn for_each_kernel(
    compiler: &Compiler,
    path: &Path,
    work: impl Fn(&Module, usize) -> Result<(), jit::Error> + Sync,
) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let mut loaded = Vec::new();
    for module in modules(compiler, path)? {
        match module {
            Ok(module) => loaded.push(module),
            Err(error) => outcome.refusals.push(Refusal { kernel: None, error }),
        }
    }
    let kernels: Vec<_> = loaded
        .iter()
        .flat_map(|module| (0..module.interface.kernels.len()).map(move |index| (module, index)))
        .collect();
    let progress = ProgressBar::new(kernels.len() as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} kernels, {eta} left: {wide_msg}")?)
        .with_message(path.display().to_string());
    let next = AtomicUsize::new(0);
    let refusals = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(&(module, index)) = kernels.get(next.fetch_add(1, Ordering::Relaxed)) {
                    if let Err(error) = work(module, index) {
                        refusals
                            .lock()
                            .push(Refusal { kernel: Some(module.interface.kernels[index].name.clone()), error });
                    }
                    progress.inc(1);
                }
            });
        }
    });
    progress.finish_and_clear();
    outcome.kernels = kernels.len();
    outcome.refusals.extend(refusals.into_inner());
    outcome.refusals.sort_by(|left, right| left.kernel.cmp(&right.kernel));
    Ok(outcome)
}
