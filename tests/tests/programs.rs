//! Ordinary self-checking CUDA programs, run through the plain preload.

use testkit::{CUDA_12, CUDA_13, RunExt, Toolkit, assert_compiles_for_other_gpus, kernel_set, preloaded, source};

fn run(toolkit: &Toolkit, path: &str, flags: &[&str]) {
    let program = toolkit.build(&source(path), flags);
    let folder = tempfile::tempdir().unwrap();
    preloaded(&program).current_dir(&folder).succeed();

    let without_kernels = preloaded(&program)
        .current_dir(&folder)
        .env("CUDA_SHIM_DEVICE", "soft")
        .env("SOFT_GPU_SKIP_KERNELS", "1")
        .finish();
    assert_eq!(without_kernels.status.code(), Some(1), "it must fail when kernels do nothing: {without_kernels}");
    assert_compiles_for_other_gpus(&program);
}

macro_rules! programs {
    ($($name:ident: $toolkit:ident $path:literal $($flag:literal)*;)*) => {$(
        #[test]
        fn $name() {
            run(&$toolkit, $path, &[$($flag),*]);
        }
    )*};
}

programs! {
    vector_add: CUDA_12 "examples/vector_add.cu";
    mandelbrot: CUDA_12 "examples/mandelbrot.cu";
    matrix_product: CUDA_12 "tests/programs/matrix_product.cu";
    reduction: CUDA_12 "tests/programs/reduction.cu";
    histogram: CUDA_12 "tests/programs/histogram.cu";
    stencil: CUDA_12 "tests/programs/stencil.cu";
    struct_argument: CUDA_12 "tests/programs/struct_argument.cu";
    grid_3d: CUDA_12 "tests/programs/grid_3d.cu";
    maths: CUDA_12 "tests/programs/maths.cu";
    streams: CUDA_12 "tests/programs/streams.cu";
    reset: CUDA_12 "tests/programs/reset.cu";

    cuda_13_stencil: CUDA_13 "tests/programs/stencil.cu";
    cuda_13_reset: CUDA_13 "tests/programs/reset.cu";
    per_thread_default_stream: CUDA_12 "tests/programs/streams.cu" "--default-stream=per-thread";
    uncompressed_fatbin: CUDA_12 "tests/programs/grid_3d.cu" "--no-compress";
    only_ptx_above_the_reported_capability: CUDA_12 "tests/programs/grid_3d.cu" "-gencode=arch=compute_90,code=compute_90";
}

#[test]
fn a_program_linked_with_the_driver_loads_ptx() {
    let ptx = source("tests/programs/triple.ptx");
    let run = || {
        let mut command = preloaded(testkit::module_loader());
        command.arg(&ptx).arg("triple");
        command
    };
    assert_eq!(run().succeed().stdout, "init: CUDA_SUCCESS\nload: CUDA_SUCCESS\ntriple: CUDA_SUCCESS\n");
    assert_eq!(run().env("CUDA_SHIM_DEVICE", "soft").env("SOFT_GPU_SKIP_KERNELS", "1").finish().status.code(), Some(1));
    assert_compiles_for_other_gpus(&ptx);
}

#[test]
fn the_benchmark_kernels_agree_with_the_host() {
    let kernels = kernel_set::translated(1).succeed().stdout.lines().count();
    let idle = kernel_set::translated(1).env("CUDA_SHIM_DEVICE", "soft").env("SOFT_GPU_SKIP_KERNELS", "1").finish();
    assert!(kernels >= 25 && idle.stderr.contains(&format!("{kernels} kernels are wrong")), "{idle}");
}
