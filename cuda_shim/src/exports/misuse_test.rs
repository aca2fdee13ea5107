//! Has `tests/driver/misuse.cpp` call every implemented function of the table wrongly.

use testkit::{CUDA_13, RunExt, preloaded, source};

use super::Support;
use super::table::EXPORTS;

#[test]
fn every_wrong_call_is_an_error_and_never_a_crash() {
    let implemented = EXPORTS.iter().filter(|export| matches!(export.support, Support::Implemented { .. }));
    // The profiler's two calls have a header of their own, and no arguments.
    let declared = implemented.filter(|export| !export.symbol.starts_with("cuProfiler"));
    let functions: String = declared.map(|export| format!("MISUSE({})", export.symbol)).collect();
    let flags = ["-lcuda", "--cudart=none", "-w", &format!("-DEVERY_FUNCTION={functions}")];
    let program = CUDA_13.build(&source("tests/driver/misuse.cpp"), &flags);
    let finished = preloaded(program).env_remove("SOFT_GPU_IMAGES").succeed();
    assert_eq!(finished.stdout, "phase 0 is done\nphase 1 is done\nphase 2 is done\nphase 3 is done\n");
}
