//! Has the programs of `tests/driver` call every implemented function of the table.

use std::path::PathBuf;

use testkit::{CUDA_13, RunExt, preloaded, source};

use super::Support;
use super::table::EXPORTS;

/// `EVERY_FUNCTION` gives each symbol to the program's macro `CALL`.
fn with_every_function(program: &str) -> PathBuf {
    let implemented = EXPORTS.iter().filter(|export| matches!(export.support, Support::Implemented { .. }));
    // The profiler's two calls have a header of their own, and no arguments.
    let declared = implemented.filter(|export| !export.symbol.starts_with("cuProfiler"));
    let functions: String = declared.map(|export| format!("CALL({})", export.symbol)).collect();
    let flags = ["-lcuda", "--cudart=none", "-w", "-DPATIENCE_MS=1500", &format!("-DEVERY_FUNCTION={functions}")];
    CUDA_13.build(&source(format!("tests/driver/{program}.cpp")), &flags)
}

fn output_of(program: &str, arguments: &[&str]) -> String {
    preloaded(with_every_function(program)).args(arguments).env_remove("SOFT_GPU_IMAGES").succeed().stdout
}

#[test]
fn every_wrong_call_is_an_error_and_never_a_crash() {
    assert_eq!(output_of("misuse", &[]), "phase 0 is done\nphase 1 is done\nphase 2 is done\nphase 3 is done\n");
}

#[test]
fn only_calls_that_synchronise_a_context_wait_for_another_streams_kernel() {
    // The program may unmap its memory as soon as that is unregistered, so that release cannot be put off.
    let waiting =
        "cuCtxDestroy cuCtxDestroy_v2 cuCtxDetach cuCtxSynchronize cuCtxSynchronize_v2 cuMemHostUnregister done";
    assert_eq!(output_of("every_call", &["beside_a_kernel"]).trim_end().replace('\n', " "), waiting);
}

#[test]
fn a_callback_may_make_only_calls_that_need_no_context() {
    let permitted = "cuInit cuDriverGetVersion cuGetErrorName cuGetErrorString cuGetProcAddress cuGetProcAddress_v2 \
        cuGetExportTable cuModuleGetLoadingMode cuThreadExchangeStreamCaptureMode cuCtxGetCurrent done";
    assert_eq!(output_of("every_call", &["in_a_callback"]).trim_end().replace('\n', " "), permitted);
}
