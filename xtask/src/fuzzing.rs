//! `cargo xtask fuzz`: libFuzzer on the parsers, through `cargo fuzz`.

#[allow(dead_code, reason = "the test that owns it uses more")]
#[path = "../../tests/translate_forms/cases.rs"]
mod cases;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use testkit::{fuzz_seeds, scratch, source};

use crate::{cargo, run};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";
const FORMS_PER_SEED: usize = 4;
/// Findings are collected instead of ending the run.
const OPTIONS: &str = "-fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 -timeout=10 -max_len=32768";

#[derive(clap::Args)]
pub struct Fuzz {
    /// The parsers to fuzz; all of them if none is named
    #[arg(value_parser = fuzz::TARGETS.map(|(name, _)| name))]
    targets: Vec<String>,
    /// For each parser
    #[arg(long, default_value_t = 20)]
    minutes: u32,
}

impl Fuzz {
    pub fn run(self) -> Result<()> {
        crate::prepare()?;
        let (tool, findings) = (scratch("fuzz/tool"), scratch("fuzz/findings"));
        run(cargo().args(["install", CARGO_FUZZ, "--locked", "--debug", "--root"]).arg(&tool))?;
        let cargo_fuzz = |action| {
            let mut command = Command::new(tool.join("bin/cargo-fuzz"));
            // The parsers are safe code, and a sanitizer would need a nightly compiler.
            command.current_dir(source("")).args([
                action,
                "--sanitizer=none",
                "--features=libfuzzer",
                "--codegen-units=16",
            ]);
            command
        };
        run(&mut cargo_fuzz("build"))?;
        let is_wanted = |name: &&str| self.targets.is_empty() || self.targets.iter().any(|wanted| wanted == name);
        for name in fuzz::TARGETS.map(|(name, _)| name).into_iter().filter(is_wanted) {
            let corpus = scratch(&format!("fuzz/corpus/{name}"));
            let seeds =
                fuzz_seeds(name).into_iter().chain((name == "ptx").then(instruction_seeds).into_iter().flatten());
            seeds.enumerate().try_for_each(|(index, seed)| fs::write(corpus.join(format!("seed-{index}")), seed))?;
            let mut fuzzer = cargo_fuzz("run");
            fuzzer.arg(name).arg(&corpus).arg("--").args(OPTIONS.split(' '));
            fuzzer.arg(format!("-max_total_time={}", self.minutes * 60));
            fuzzer.arg(format!("-artifact_prefix={}/{name}-", findings.display()));
            if name != "cache_entry" {
                fuzzer.arg(format!("-dict={}", write_dictionary(&scratch("fuzz").join("words"))?.display()));
            }
            // Its status is that of the last input, so the findings decide.
            fuzzer.status()?;
        }
        let count = fs::read_dir(&findings)?.count();
        ensure!(count == 0, "{count} findings are in {}. Fix each, and keep it as a small test.", findings.display());
        Ok(())
    }
}

/// Small kernels that between them have every instruction that translates.
fn instruction_seeds() -> Vec<Vec<u8>> {
    let module = |body: String| cases::module(cases::VERSION, "sm_100a", &[body]).into_bytes();
    let mut kinds = BTreeSet::new();
    let mut forms = Vec::new();
    for case in cases::all() {
        let kind = case.text.split(['.', ' ']).take(2).collect::<Vec<_>>().join(".");
        if !kinds.contains(&kind) && fuzz::ptx(&module(case.text.clone())) {
            kinds.insert(kind);
            forms.push(case.text);
        }
    }
    // The stores keep results alive through the passes.
    let stores = "\nst.u32 [%d7], %r0; st.u64 [%d6], %d0; @%p0 st.u16 [%d5], %h0;";
    forms.chunks(FORMS_PER_SEED).map(|chunk| module(chunk.join("\n") + stores)).collect()
}

fn write_dictionary(file: &Path) -> Result<&Path> {
    let numbers = "0 -1 32 64 65536 2147483648 4294967295 4294967296 9223372036854775807 18446744073709551615";
    let mut words: BTreeSet<String> = numbers.split(' ').map(String::from).collect();
    for declaration in ptx_translate::declarations() {
        words.extend(declaration.pattern.opcodes.iter().map(|opcode| opcode.to_string()));
        words
            .extend(declaration.pattern.choices.iter().flat_map(|choice| &choice.words).map(|word| format!(".{word}")));
    }
    fs::write(file, words.iter().map(|word| format!("\"{word}\"\n")).collect::<String>())?;
    Ok(file)
}
