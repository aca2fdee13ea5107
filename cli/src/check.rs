//! `cuda-shim check`, and the report that it shares with `precompile`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use jit::{Compiler, Module, Target};

use crate::inputs::{self, Outcome, Refusal};

const NAMES_SHOWN: usize = 5;

/// Tell which kernels translate, and why the others do not. Exits with 0 if all do
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cuda-shim check ./app\n  cuda-shim check kernel.ptx .venv")]
pub struct Check {
    /// PTX, fatbins, programs, libraries or folders
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The GPU to translate for
    #[arg(long, default_value = "gfx1100")]
    arch: Target,
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let compiler = crate::machine::compiler(Path::new(""))?;
        report(&compiler, &self.paths, "translate", |module, kernel| {
            compiler.check(module, module.build(kernel, &self.arch))
        })
    }
}

/// Does `work` for every kernel under `paths`, and prints how many `verb`.
pub fn report(
    compiler: &Compiler,
    paths: &[PathBuf],
    verb: &str,
    work: impl Fn(&Module, usize) -> Result<(), jit::Error> + Sync,
) -> Result<ExitCode> {
    let (mut kernels, mut passed, mut is_clean) = (0, 0, true);
    for file in inputs::files(paths)? {
        let outcome = inputs::for_each_kernel(compiler, &file, &work)?;
        if outcome.kernels > 0 || !outcome.refusals.is_empty() {
            println!("{}: {} of {} kernels {verb}", file.display(), outcome.passed(), outcome.kernels);
            print_refusals(&outcome);
        } else if paths.contains(&file) {
            println!("{}: no kernels", file.display());
        }
        kernels += outcome.kernels;
        passed += outcome.passed();
        is_clean &= outcome.refusals.is_empty();
    }
    if paths.len() > 1 || paths[0].is_dir() {
        println!("In all, {passed} of {kernels} kernels {verb}");
    }
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_refusals(outcome: &Outcome) {
    let mut groups: BTreeMap<&str, Vec<&Refusal>> = BTreeMap::new();
    for refusal in &outcome.refusals {
        let reason = refusal.error.construct.as_deref().or(refusal.error.cause.lines().next());
        groups.entry(reason.unwrap_or_default()).or_default().push(refusal);
    }
    for group in groups.values() {
        let first = &group[0].error;
        let names: Vec<_> = group.iter().filter_map(|refusal| refusal.kernel.as_deref()).collect();
        let subject =
            first.construct.as_ref().map_or_else(|| "refused".to_owned(), |construct| format!("`{construct}`"));
        match names.len() {
            0 => println!("  {subject}: {} whole module(s)", group.len()),
            count if count <= NAMES_SHOWN => println!("  {subject}: {}", names.join(", ")),
            count => println!("  {subject}: {} and {} more", names[..NAMES_SHOWN].join(", "), count - NAMES_SHOWN),
        }
        first.to_string().lines().for_each(|line| println!("    {line}"));
    }
}
