//! `cargo xtask demo`.

use std::fs;
use std::process::Command;

use anyhow::Result;
use testkit::{CUDA_12, shim, source};

const EXAMPLES: [&str; 2] = ["vector_add", "mandelbrot"];

pub fn run() -> Result<()> {
    crate::build()?;
    println!("$ cuda-shim setup");
    crate::run(testkit::cli().arg("setup"))?;
    let folder = source("target/demo");
    fs::create_dir_all(&folder)?;
    for example in EXAMPLES {
        let (code, program) = (format!("examples/{example}.cu"), folder.join(example));
        let mut nvcc = CUDA_12.tool("nvcc");
        println!("\n$ nvcc {code} -o {example}");
        crate::run(
            nvcc.env("NVCC_APPEND_FLAGS", "-Wno-deprecated-gpu-targets").arg(source(code)).arg("-o").arg(&program),
        )?;
        println!("$ LD_PRELOAD={} ./{example}", shim().display());
        crate::run(Command::new(program).current_dir(&folder).env_remove("LD_LIBRARY_PATH").env("LD_PRELOAD", shim()))?;
    }
    println!("\nThe picture is {}", folder.join("mandelbrot.png").display());
    Ok(())
}
