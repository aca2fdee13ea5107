//! Runs the files in `tests/passes`. Each holds a module, a line `--- after PASS, PASS`, and what those passes must
//! make of it. Names and comments in the expected text do not count.

use std::path::Path;

use super::PIPELINE;
use crate::analysis::verify;
use crate::ir::text::{parse, print};
use crate::{BlockShape, Dialect, Generation, Options};

const OPTIONS: Options = Options {
    generation: Generation::Rdna3,
    dialect: Dialect::DenormalAttribute,
    max_block_threads: 256,
    block_shape: BlockShape::WholeWarpRows,
    uses_matrix_units: true,
    guards: crate::Guards::USUAL,
};

fn check(text: &str) -> Result<(), String> {
    let (input, rest) = text.split_once("\n--- after ").ok_or("there is no line `--- after PASS`")?;
    let (names, expected) = rest.split_once('\n').ok_or("nothing is expected")?;
    let mut module = parse(input)?;
    verify(&module)?;
    for name in names.split(", ") {
        let (_, pass) = PIPELINE.iter().find(|pass| pass.0 == name).ok_or(format!("there is no pass `{name}`"))?;
        pass.run(&mut module, &OPTIONS);
        verify(&module)?;
    }
    let result = print(&module);
    if result == print(&parse(expected)?) { Ok(()) } else { Err(format!("the result is\n{result}")) }
}

#[test]
fn each_pass_makes_what_its_files_expect() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    let fault = |file: &Path| {
        check(&std::fs::read_to_string(file).unwrap()).err().map(|fault| format!("{}: {fault}", file.display()))
    };
    let faults: Vec<String> = files.iter().filter_map(|file| fault(file)).collect();
    assert!(!files.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn real_kernels_read_back_as_they_were_printed() {
    let text = include_str!("../../../tests/ptx/kernels/calls.ptx");
    let program = crate::Program::link(&[crate::Source { name: "calls.ptx", text }]).unwrap();
    for kernel in &program.interface().kernels {
        for stage in [crate::Stage::Lowered, crate::Stage::Final] {
            let printed = program.ir(&kernel.name, &OPTIONS, stage).unwrap();
            let module = parse(&printed).unwrap();
            assert_eq!((verify(&module), print(&module)), (Ok(()), printed));
        }
    }
}
