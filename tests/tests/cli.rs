//! The `cuda-shim` command.

use std::fs;
use std::process::Command;

use testkit::{CUDA_12, RunExt, cli, command, dist, source};

#[test]
fn run_passes_on_arguments_the_exit_code_and_an_existing_preload() {
    let script = r#"echo "$1|$2|$LD_PRELOAD"; exit 42"#;
    let finished = cli()
        .args(["run", "--", "sh", "-c", script, "sh", "two words", "--help"])
        .env("LD_PRELOAD", "libm.so.6")
        .finish();
    assert_eq!(
        finished.stdout,
        format!("two words|--help|{}:libm.so.6\n", testkit::shim().canonicalize().unwrap().display())
    );
    assert_eq!((finished.status.code(), &finished.stderr[..]), (Some(42), ""));
    assert_eq!(cli().args(["run", "no-such-program"]).finish().status.code(), Some(127));
}

#[test]
fn a_moved_installation_runs_a_program_in_a_child_process() {
    let home = tempfile::tempdir().unwrap();
    let moved = home.path().join("my tools");
    Command::new("cp").arg("-a").arg(dist("")).arg(&moved).succeed();
    let program = CUDA_12.build(&source("examples/vector_add.cu"), &[]);
    let mut run = command(moved.join("bin/cuda-shim"));
    let finished =
        run.args(["run", "sh", "-c", r#"cd / && "$0""#]).arg(program).env("CUDA_CACHE_DISABLE", "1").succeed();
    assert!(finished.stdout.starts_with("1000003 of 1000003 sums are right"), "{finished}");
}

#[test]
fn doctor_runs_a_kernel_or_names_the_fault() {
    let healthy = cli().arg("doctor").succeed();
    assert!(healthy.stdout.contains("ran and gave the right results"), "{healthy}");

    let idle = cli().arg("doctor").env("CUDA_SHIM_DEVICE", "soft").env("SOFT_GPU_SKIP_KERNELS", "1").finish();
    assert!(!idle.status.success() && idle.stdout.contains("wrong results"), "{idle}");

    let nothing = tempfile::tempdir().unwrap();
    let bare = cli().arg("doctor").env("XDG_DATA_HOME", nothing.path()).env("ROCM_PATH", nothing.path()).finish();
    assert!(!bare.status.success() && bare.stdout.contains("cuda-shim setup"), "{bare}");
}

#[test]
fn compile_writes_each_stage() {
    let folder = tempfile::tempdir().unwrap();
    for (stage, expected) in [("llvm", "amdgpu_kernel"), ("asm", "global_store_b32"), ("object", "\x7fELF")] {
        let output = folder.path().join(stage);
        cli()
            .arg("compile")
            .arg(source("tests/programs/triple.ptx"))
            .args(["--emit", stage, "-o"])
            .arg(&output)
            .succeed();
        assert!(String::from_utf8_lossy(&fs::read(output).unwrap()).contains(expected), "{stage}");
    }
}

#[test]
fn compile_explains_bad_requests_and_keeps_its_input() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("triple.ptx");
    fs::copy(source("tests/programs/triple.ptx"), &input).unwrap();
    for (options, message) in [
        (["--kernel", "double", "-o", "out"], "no kernel `double`. It has: triple"),
        (["--arch", "gfx90a", "-o", "out"], "RDNA 2, 3 or 4"),
        (["--emit", "asm", "-o", "triple.ptx"], "overwrite the input"),
    ] {
        let finished = cli().current_dir(&folder).args(["compile", "triple.ptx"]).args(options).finish();
        assert!(!finished.status.success() && finished.stderr.contains(message), "{finished}");
    }
    assert_eq!(fs::read(input).unwrap(), fs::read(source("tests/programs/triple.ptx")).unwrap());
}

#[test]
fn check_groups_refusals_by_construct() {
    let folder = tempfile::tempdir().unwrap();
    let mut ptx = fs::read_to_string(source("tests/programs/triple.ptx")).unwrap();
    for name in ["first", "second"] {
        ptx += &format!(".entry {name}() {{ tcgen05.fence::before_thread_sync; }}\n");
    }
    fs::write(folder.path().join("mixed.ptx"), ptx).unwrap();
    fs::write(folder.path().join("notes.txt"), "a file that is no GPU code at all").unwrap();
    fs::copy(CUDA_12.build(&source("examples/vector_add.cu"), &[]), folder.path().join("app")).unwrap();

    assert_eq!(cli().current_dir(&folder).args(["check", "app"]).succeed().stdout, "app: 1 of 1 kernels translate\n");
    let finished = cli().current_dir(&folder).args(["check", "."]).finish();
    let outline: Vec<_> = finished.stdout.lines().filter(|line| !line.starts_with("    ")).collect();
    let expected = [
        "./app: 1 of 1 kernels translate",
        "./mixed.ptx: 1 of 3 kernels translate",
        "  `tcgen05`: first, second",
        "In all, 2 of 4 kernels translate",
    ];
    assert_eq!((finished.status.code(), &outline[..]), (Some(1), &expected[..]), "{finished}");
}
