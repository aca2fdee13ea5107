//! Input past the stated limits is refused quickly and by name, and text from PTX stays text.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;

use testkit::{Finished, RunExt, command, dist, module_loader, preloaded, source};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// A shell that sets limits and then becomes its arguments. Workers inherit them.
fn limited(mut shell: Command, limits: &str) -> Command {
    shell.arg("-c").arg(format!("{limits}; exec \"$@\"")).arg("sh");
    shell
}

/// `cuda-shim check` with 2 GiB of address space and 10 s of CPU time for each process.
fn check_file(file: &Path) -> Finished {
    let mut shell = limited(command("sh"), "ulimit -v 2097152; ulimit -t 10");
    shell.arg(dist("bin/cuda-shim")).arg("check").arg(file).env("CUDA_CACHE_DISABLE", "1").finish()
}

fn check(content: impl AsRef<[u8]>) -> Finished {
    let file = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
    fs::write(&file, content).unwrap();
    check_file(file.path())
}

#[track_caller]
fn assert_refused(finished: Finished, cause: &str) {
    let said = finished.stdout.clone() + &finished.stderr;
    assert!(finished.status.code() == Some(1) && said.contains(cause) && said.len() < 10_000, "{cause} in {finished}");
}

fn kernel(body: &str) -> String {
    format!("{HEADER}.entry k() {{\n{body}\n}}\n")
}

fn fatbin(flag: u64, payload: &[u8], stated_text_bytes: u64) -> Vec<u8> {
    let size = payload.len() as u64;
    let words = [0x0010_0001_ba55_ed50, 64 + size, 64 << 32 | 1, size, size, 80 << 32, 0, flag, 0, stated_text_bytes];
    words.iter().flat_map(|word| word.to_le_bytes()).chain(payload.iter().copied()).collect()
}

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

#[test]
fn decompression_stops_at_the_stated_size_and_at_the_limit() {
    let text = kernel("ret;");
    let packed = zstd::encode_all(text.as_bytes(), 1).unwrap();
    assert!(check(fatbin(ZSTD, &packed, text.len() as u64)).status.success());

    let bomb = zstd::encode_all(std::io::repeat(b' ').take(3 << 30), -10).unwrap();
    assert_refused(check(fatbin(ZSTD, &bomb, 1000)), "longer than its header says");
    for flag in [LZ4, ZSTD] {
        assert_refused(check(fatbin(flag, &bomb, 3 << 30)), "larger than 1024 MiB");
    }
}

#[test]
fn a_lack_of_memory_for_decompressing_is_not_remembered() {
    let (folder, triple) = (tempfile::tempdir().unwrap(), fs::read(source("tests/programs/triple.ptx")).unwrap());
    let packed = zstd::encode_all(triple.chain(std::io::repeat(b'\n').take(100 << 20)), 1).unwrap();
    let file = folder.path().join("large.fatbin");
    fs::write(&file, fatbin(ZSTD, &packed, triple.len() as u64 + (100 << 20))).unwrap();
    let load_with = |mib| {
        let mut loader = preloaded(module_loader());
        loader.arg(&file).env("CUDA_CACHE_PATH", folder.path()).env("CUDA_SHIM_COMPILE_MEMORY", mib).succeed().stdout
    };
    assert!(load_with("40").ends_with("load: CUDA_ERROR_INVALID_IMAGE\n"));
    assert!(load_with("4096").ends_with("load: CUDA_SUCCESS\n"));
}

#[test]
fn the_limit_holds_for_all_that_is_linked() {
    let part = fatbin(ZSTD, &zstd::encode_all(HEADER.as_bytes(), 1).unwrap(), 600 << 20);
    let link = |files| jit::Image { files }.choices(80).unwrap().remove(0).into_texts();
    assert_eq!(link(vec![&part]).unwrap(), [HEADER]);
    assert_eq!(link(vec![&part, &part]).unwrap_err().cause, "the PTX is larger than 1024 MiB");
}

#[test]
fn a_module_over_a_gibibyte_is_refused() {
    let file = tempfile::Builder::new().suffix(".ptx").tempfile().unwrap();
    let mut sparse = File::create(&file).unwrap();
    sparse.write_all(kernel("ret;").as_bytes()).and_then(|()| sparse.set_len((1 << 30) + 1)).unwrap();
    assert_refused(check_file(file.path()), "larger than 1024 MiB");
}

#[test]
fn nesting_is_limited() {
    let deep = 1_000_000;
    assert_refused(check(kernel(&("{".repeat(deep) + &"}".repeat(deep)))), "nested more than 1024 deep");
    let expression = format!(".reg .u32 x; mov.u32 x, {}1{};", "(".repeat(deep), ")".repeat(deep));
    assert_refused(check(kernel(&expression)), "nested more than 64 deep");
}

#[test]
fn declared_registers_are_limited_and_cost_nothing_unless_used() {
    assert_refused(check(kernel(".reg .b32 r<4000000000>;")), "more than 67108864 names");
    let many: String = (0..1000).map(|index| format!(".reg .b64 r{index}_<67108864>;\n")).collect();
    let finished = check(kernel(&(many + "mov.b64 r999_67108863, 1;")));
    assert!(finished.status.success(), "{finished}");
}

#[test]
fn short_initialisers_cannot_fill_the_memory() {
    let variable = |index| format!(".global .u8 v{index}[2][100000000] = {{{{1}}, {{1}}}};\n");
    let module = HEADER.to_owned() + &(0..1000).map(variable).collect::<String>();
    assert_refused(check(module + ".entry k() { st.global.u8 [v999], 0; }"), "skipped elements past 128 MiB");
}

#[test]
fn loading_and_launching_work_on_a_small_stack() {
    let (cache, ptx) = (tempfile::tempdir().unwrap(), source("tests/programs/triple.ptx"));
    let (text, packed) = (fs::read(&ptx).unwrap(), cache.path().join("triple.fatbin"));
    fs::write(&packed, fatbin(ZSTD, &zstd::encode_all(&text[..], 1).unwrap(), text.len() as u64)).unwrap();
    // The last comes from the cache.
    for image in [&ptx, &packed, &packed] {
        let mut shell = limited(preloaded("sh"), "ulimit -s 256");
        let finished =
            shell.arg(module_loader()).arg(image).arg("triple").env("CUDA_CACHE_PATH", cache.path()).succeed();
        assert!(finished.stdout.ends_with("triple: CUDA_SUCCESS\n"), "{finished}");
    }
}

#[test]
fn names_and_strings_mean_nothing_to_llvm_the_linker_or_the_file_system() {
    let triple = fs::read_to_string(source("tests/programs/triple.ptx")).unwrap();
    let (header, kernel) = triple.split_at(triple.find(".visible").unwrap());
    let long = "k".repeat(5000);
    let names = [
        "%0",
        "$a$b",
        "_DYNAMIC",
        "_GLOBAL_OFFSET_TABLE_",
        "__cuda_shim_addresses",
        "$_cuda_shim_addresses",
        "llvm_trap",
        "main",
        "_start",
        "memcpy",
        &long,
    ];
    let strings = ".file 1 \"../../escape; @x = global i8 0 -Wl,-o $(id)\"\n.pragma \"-mllvm\", \"} define\";\n";
    let module = names.iter().fold(header.to_owned() + strings, |text, name| text + &kernel.replace("triple", name));

    let folder = tempfile::tempdir().unwrap();
    let (file, dump) = (folder.path().join("names.ptx"), folder.path().join("dump"));
    fs::write(&file, module).unwrap();
    let finished = preloaded(module_loader()).arg(&file).args(names).env("CUDA_SHIM_DUMP", &dump).succeed();
    assert_eq!(finished.stdout.matches(": CUDA_SUCCESS\n").count(), 2 + names.len(), "{finished}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_eq!(fs::read_dir(dump).unwrap().count(), 1 + names.len());
}

#[test]
fn control_characters_in_ptx_do_not_reach_the_terminal() {
    let escape = "\x1b[2J\x07\u{9b}";
    for body in [format!("wrong; // {escape}"), format!("\"{escape}\";"), format!(".pragma {escape};"), escape.into()] {
        // Such bytes in the first 64 would mark the file as no text.
        let finished = check(kernel(&format!("{:64}\n{body}", "")));
        let said = finished.stdout.clone() + &finished.stderr;
        assert!(said.contains(".ptx:6:") && !said.contains(|c: char| c.is_control() && c != '\n'), "{said:?}");
    }
}
