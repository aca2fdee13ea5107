//! Programs that check themselves: they exit with 0 if their results are right, and with 1 if not.

use std::path::Path;
use std::process::Command;

use crate::{Finished, RunExt, cli_for};

/// nvcc's flags for a C++ program that uses the driver API alone.
pub const DRIVER_API: [&str; 2] = ["-lcuda", "--cudart=none"];

/// PTX alone: making NVIDIA's machine code as well would only take time.
pub const PTX_80: &str = "-arch=compute_80";

/// Makes a test of each line: `test: TOOLKIT "file" [nvcc's flags];`.
///
/// The file's path starts from the Rust file that lists it. The function after `check` is given the built program.
#[macro_export]
macro_rules! programs {
    (check $check:expr; $($test:ident: $toolkit:ident $file:literal $($flags:expr)?;)*) => {$(
        #[test]
        fn $test() {
            let flags: &[&[&str]] = &[$(&$flags)?];
            $check(&$crate::$toolkit.build(&$crate::source(file!()).with_file_name($file), &flags.concat()));
        }
    )*};
}

/// Gives a program a software GPU whose kernels do nothing.
pub fn without_kernels(program: &mut Command) -> &mut Command {
    program.env("CUDA_SHIM_DEVICE", "soft").env("SOFT_GPU_SKIP_KERNELS", "1")
}

/// A program that passes even so does not judge its kernels.
#[track_caller]
pub fn assert_fails_without_kernels(program: &mut Command) -> Finished {
    let finished = without_kernels(program).finish();
    assert_eq!(finished.status.code(), Some(1), "it must fail when kernels do nothing: {finished}");
    finished
}

/// The judge is the machine number in each code object's ELF flags, from LLVM's AMDGPU usage guide.
pub fn assert_compiles_for_other_gpus(file: &Path) {
    for (arch, machine) in [("gfx1030", 0x36), ("gfx1201", 0x4e)] {
        let folder = tempfile::tempdir().expect("cannot create a folder");
        cli_for(arch).arg("compile").arg(file).args(["--arch", arch, "-o"]).arg(folder.path()).succeed();
        let machines: Vec<_> =
            folder.path().read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap()[48]).collect();
        assert!(!machines.is_empty() && machines.iter().all(|&found| found == machine), "{arch}: {machines:x?}");
    }
}
