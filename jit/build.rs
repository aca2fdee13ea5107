//! Hashes the code that decides a cache entry's content, so that a changed translator never gets an old entry.

use std::error::Error;
use std::fs;

const INPUTS: [&str; 4] = ["../ptx_parse/src", "../ptx_translate/src", "../hip_backend/src/comgr.rs", "src"];

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = blake3::Hasher::new();
    for input in INPUTS {
        println!("cargo::rerun-if-changed={input}");
        for entry in walkdir::WalkDir::new(input).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                hasher.update(blake3::hash(&fs::read(entry.path())?).as_bytes());
            }
        }
    }
    println!("cargo::rustc-env=TRANSLATOR_ID={}", hasher.finalize().to_hex());
    Ok(())
}
