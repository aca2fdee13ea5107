//! `cargo bench -p ptx_parse [-- FILE]`: the cost of a module's outline beside that of parsing every body.

use std::error::Error;
use std::time::{Duration, Instant};

fn generated_module() -> String {
    let block = "// begin inline asm\nld.global.v2.f32 {%f1, %f2}, [%rd4+16];\nfma.rn.f32 %f3, %f1, %f2, 0f3F800000;\n\
        mad.lo.s32 %r4, %r1, %r2, %r3;\nsetp.ge.s32 %p1, %r4, 100;\n@%p1 bra $L__BB0_2;\nmul.wide.s32 %rd5, %r4, 4;\n\
        add.s64 %rd6, %rd4, %rd5;\nst.global.f32 [%rd6], %f3;\n";
    let body = block.repeat(100);
    let kernels = (0..2000).map(|index| format!(".visible .entry k{index}(.param .u64 p)\n{{\n{body}}}\n"));
    format!(".version 8.0\n.target sm_80\n.address_size 64\n{}", kernels.collect::<String>())
}

fn fastest<T>(mut work: impl FnMut() -> T) -> Duration {
    let once = |_| {
        let start = Instant::now();
        std::hint::black_box(work());
        start.elapsed()
    };
    (0..5).map(once).min().unwrap_or_default()
}

fn main() -> Result<(), Box<dyn Error>> {
    let text = match std::env::args().skip(1).find(|argument| !argument.starts_with('-')) {
        Some(path) => std::fs::read_to_string(path)?,
        None => generated_module(),
    };
    let module = ptx_parse::parse_module(&text).map_err(|error| error.render("module", &text))?;
    let bodies = || module.functions.iter().filter_map(|function| function.body).map(|body| module.parse_body(body));
    let mut errors = module.broken.iter().map(|item| item.error.clone()).chain(bodies().flat_map(|body| body.errors));
    if let Some(error) = errors.next() {
        return Err(error.render("module", &text).into());
    }

    let outline = fastest(|| ptx_parse::parse_module(&text)).as_secs_f64();
    let whole = outline + fastest(|| bodies().count()).as_secs_f64();
    let megabytes = text.len() as f64 / 1e6;
    println!("{megabytes:.1} MB, {} functions", module.functions.len());
    println!("outline: {:.0} MB/s; with all bodies: {:.0} MB/s", megabytes / outline, megabytes / whole);
    println!("the outline is {:.1} times as fast", whole / outline);
    Ok(())
}
