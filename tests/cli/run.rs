//! `cuda-shim run`, the plain preload, and the trace of calls.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use testkit::{RunExt, cli, command, module_loader, preloaded, shim, source};

#[test]
fn arguments_the_exit_code_and_an_existing_preload_are_passed_on() {
    let script = r#"printf '%s|' "$@" "$LD_PRELOAD"; exit 42"#;
    let arguments = ["two words", "--help", "", "--", "é*"];
    let finished =
        cli().args(["run", "sh", "-c", script, "sh"]).args(arguments).env("LD_PRELOAD", "libm.so.6").finish();
    let expected = format!("{}|{}:libm.so.6|", arguments.join("|"), shim().canonicalize().unwrap().display());
    assert_eq!((finished.status.code(), finished.stdout, &finished.stderr[..]), (Some(42), expected, ""));
    assert_eq!(cli().args(["run", "--", "no-such-program"]).finish().status.code(), Some(127));
    assert_eq!(cli().args(["run", "--", "/"]).finish().status.code(), Some(126));
}

#[test]
fn signals_reach_the_program_and_its_death_by_one_shows() {
    let script = "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done";
    let mut child = cli().args(["run", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    // SAFETY: the process is this test's child, and is not yet waited for.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    assert_eq!(child.wait().unwrap().code(), Some(7));

    // Rust ignores SIGPIPE, which the program must not inherit.
    for (name, number) in [("PIPE", libc::SIGPIPE), ("USR1", libc::SIGUSR1)] {
        let finished = cli().args(["run", "--", "sh", "-c", &format!("kill -{name} $$")]).finish();
        assert_eq!(finished.status.signal(), Some(number), "{finished}");
    }
}

#[test]
fn a_grandchild_runs_kernels() {
    let script = r#"cd / && sh -c '"$@"; exit $?' sh "$@"; exit $?"#;
    let mut run = cli();
    run.args(["run", "--", "sh", "-c", script, "sh"]).arg(module_loader()).arg(source("tests/programs/triple.ptx"));
    assert!(run.arg("triple").succeed().stdout.ends_with("triple: CUDA_SUCCESS\n"));
}

#[test]
fn the_preload_starts_nothing_in_a_process_without_cuda() {
    let home = tempfile::tempdir().unwrap();
    let observe = |mut shell: Command, script: &str| {
        shell.args(["-c", script]).current_dir(&home).envs([("HOME", home.path()), ("CUDA_CACHE_PATH", home.path())]);
        let finished = shell.env("CUDA_SHIM_LOG", "trace").succeed();
        assert_eq!(finished.stderr, "");
        finished.stdout
    };
    // Threads, signal handlers and descriptors; and built-ins alone read the children, so that there are none.
    let state = r#"read children 2>&- < /proc/$$/task/$$/children; echo "$children"
        grep -E '^(Threads|SigCgt|SigIgn)' /proc/$$/status; ls /proc/$$/fd; exit 0"#;
    assert_eq!(observe(preloaded("sh"), state), observe(command("sh"), state));

    let libraries = |shell| observe(shell, r"grep -o '[^/]*\.so[.0-9]*$' /proc/$$/maps | sort -u; exit 0");
    let (alone, with_shim) = (libraries(command("sh")), libraries(preloaded("sh")));
    let is_of_the_system = |name: &str| {
        ["libgcc_s.", "libm.", "libdl.", "libpthread.", "librt."].iter().any(|start| name.starts_with(start))
    };
    let added: Vec<_> = with_shim.lines().filter(|name| !alone.contains(name) && !is_of_the_system(name)).collect();
    assert_eq!(added, ["libcuda_shim.so"]);
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_log_traces_calls_with_arguments_result_and_duration() {
    let calls = |filter: &str| {
        let mut program = preloaded(module_loader());
        program.arg(source("tests/programs/triple.ptx")).args(["triple", "absent"]).env("CUDA_SHIM_LOG", filter);
        let log = program.succeed().stderr;
        log.lines().filter_map(|line| Some(line.split_once("cuda_shim::call: ")?.1.to_owned())).collect::<Vec<_>>()
    };
    let all = calls("trace");
    let launch = all.iter().find(|call| call.starts_with("cuLaunchKernel(")).unwrap();
    assert!(launch.contains("block_x=64, block_y=1") && launch.contains(") = CUDA_SUCCESS in "), "{launch}");
    assert!(all[0].starts_with("cuInit(flags=0) = CUDA_SUCCESS in ") && all.iter().all(|call| call.ends_with('s')));

    let failed = calls("debug");
    assert!(failed.len() == 1 && failed[0].contains(") = CUDA_ERROR_NOT_FOUND in "), "{failed:?}");
}

#[test]
fn a_filter_that_selects_nothing_is_pointed_out() {
    for (filter, is_useless) in
        [("1", true), ("verbose", true), ("jit=loud", true), ("jit", false), ("off", false), ("", false)]
    {
        let finished =
            preloaded(module_loader()).arg(source("tests/programs/triple.ptx")).env("CUDA_SHIM_LOG", filter).succeed();
        assert_eq!(finished.stderr.contains("CUDA_SHIM_LOG is ignored"), is_useless, "{finished}");
    }
}

#[test]
fn sigpipe_is_ignored_only_if_it_was() {
    for (setting, output) in [("trap '' PIPE", "alive\n"), (":", "")] {
        let mut shell = testkit::command("sh");
        shell.arg("-c").arg(format!("{setting}; exec \"$0\" run sh -c 'kill -PIPE $$; echo alive'"));
        assert_eq!(shell.arg(testkit::dist("bin/cuda-shim")).finish().stdout, output);
    }
}
