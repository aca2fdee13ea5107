//! Gives the library ROCr's SONAME and symbol version, so that HIP binds to it once it is loaded.

use std::env::var;
use std::error::Error;
use std::fs;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libhsa-runtime64.so.1");
    // Its threads and its exit handler outlive any dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Its threads must start while a library's constructor holds the loader's lock, which this function takes.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");

    // Without the version, the dynamic loader prints a harmless warning for programs that link HIP.
    // LLD takes a version script beside rustc's own, and GNU ld does not, so try it first.
    let folder = var("OUT_DIR")?;
    fs::write(format!("{folder}/versions"), "ROCR_1 {};")?;
    fs::write(format!("{folder}/probe.rs"), "")?;
    let argument = format!("-Wl,--version-script={folder}/versions");
    let mut probe = Command::new(var("RUSTC")?);
    probe.current_dir(folder).args(["probe.rs", "--crate-type=cdylib", "--target", &var("TARGET")?]);
    probe.args(var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    probe.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if probe.arg(format!("-Clink-arg={argument}")).output()?.status.success() {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}
