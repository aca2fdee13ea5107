//! `check` finds a program's libraries where the loader does. The judge is the loader: the program is run.

use std::fs;
use std::process::Command;

use testkit::{CUDA_12, RunExt, command, source};

use crate::check::check;
use crate::json;

/// What a scene's script can call. The right `libown.so` has a kernel and returns 42; a decoy has none and returns 7.
const TOOLS: &str = r#"
    place() { mkdir -p "$(dirname "$1")"; }
    link() { place "$1"; cc -Wl,--no-as-needed,--unresolved-symbols=ignore-all -Lbuild -o "$@"; }
    library() { place "$1"; cp build/libown.so "$1"; }
    decoy() { link "$1" -shared build/7.o; }
    decoy_32() { place "$1"; as --32 /dev/null -o build/32.o; ld -m elf_i386 -shared build/32.o -o "$1"; }
    # The machine's number is at byte 18 of an ELF file.
    decoy_arm() { decoy "$1"; printf '\267' | dd of="$1" bs=1 seek=18 conv=notrunc; }
    middle() { file=$1; shift; link "$file" -shared -lown "$@"; cp "$file" build/; }
    app() { link bin/app build/main.o -Wl,-z,undefs "$@"; }
    RPATH=-Wl,--disable-new-dtags,-rpath RUNPATH=-Wl,--enable-new-dtags,-rpath

    place build/.
    for n in 7 42; do echo "int own() { return $n; }" | cc -c -fPIC -xc - -o build/$n.o; done
    echo 'int own() __attribute__((weak)); int main() { return own(); }' | cc -c -fPIC -xc - -o build/main.o
    link build/libown.so -shared build/42.o image.c
"#;

enum Loads {
    Right,
    Decoy,
    Nothing,
}

#[track_caller]
fn assert_agrees(script: &str, library_path: &str, loads: Loads) {
    let (folder, fatbin) =
        (tempfile::tempdir().unwrap(), CUDA_12.build(&source("tests/programs/triple.ptx"), &["-fatbin"]));
    let bytes: String = fs::read(fatbin).unwrap().iter().map(|byte| format!("{byte},")).collect();
    let image = format!(r#"char image[] __attribute__((section(".nv_fatbin"))) = {{{bytes}}};"#);
    fs::write(folder.path().join("image.c"), image).unwrap();
    Command::new("sh").current_dir(&folder).arg("-ec").arg(format!("{TOOLS}{script}")).succeed();

    let (exit_code, verdict) = match loads {
        Loads::Right => (42, "yes"),
        Loads::Decoy => (7, "unknown"),
        Loads::Nothing => (127, "no"),
    };
    let run = command(folder.path().join("bin/app")).current_dir(&folder).env("LD_LIBRARY_PATH", library_path).finish();
    assert_eq!(run.status.code(), Some(exit_code), "{run}");
    let answer = json(check(&folder, "bin/app").env("LD_LIBRARY_PATH", library_path), 0);
    assert_eq!(answer["verdict"], verdict, "{answer:#}");
}

#[test]
fn libraries_of_another_class_or_machine_are_passed_over() {
    let decoys = "decoy_32 a/libown.so; decoy_arm b/libown.so; app -lown";
    assert_agrees(&format!("{decoys}; library c/libown.so"), "a:b;c", Loads::Right);
    assert_agrees(decoys, "a:b", Loads::Nothing);
}

#[test]
fn a_file_that_is_no_library_ends_the_search() {
    assert_agrees("mkdir a; echo 'INPUT(-lc)' > a/libown.so; library b/libown.so; app -lown", "a:b", Loads::Nothing);
}

#[test]
fn the_library_path_comes_after_rpath_and_before_runpath() {
    let both = "library a/libown.so; decoy b/libown.so";
    assert_agrees(&format!("{both}; app -lown $RPATH,a"), "b", Loads::Right);
    assert_agrees(&format!("{both}; app -lown $RUNPATH,a"), "b", Loads::Decoy);
}

#[test]
fn only_rpath_is_inherited() {
    let both = "library a/libown.so; middle a/libmiddle.so";
    assert_agrees(&format!("{both}; app -lmiddle $RPATH,a"), "", Loads::Right);
    assert_agrees(&format!("{both}; app -lmiddle $RUNPATH,a"), "", Loads::Nothing);
    assert_agrees(&format!("{both} $RUNPATH,absent; app -lmiddle $RPATH,a"), "", Loads::Nothing);
}

#[test]
fn a_loaded_library_serves_later_needs() {
    let script =
        "library a/libown.so; decoy b/libown.so; middle a/libmiddle.so $RPATH,b; app -lmiddle -lown $RUNPATH,a";
    assert_agrees(script, "", Loads::Right);
    let script =
        "decoy a/libown.so; library b/libown.so; middle a/libmiddle.so $RPATH,b; app -lmiddle -lown $RUNPATH,a";
    assert_agrees(script, "", Loads::Decoy);
}

#[test]
fn origin_follows_a_link_to_a_program_but_not_one_to_a_library() {
    let script = "library real/libown.so; decoy bin/libown.so; app -lown $RUNPATH,'$ORIGIN'; \
        mv bin/app real/; ln -s ../real/app bin/";
    assert_agrees(script, "", Loads::Right);
    let script = "middle real/libmiddle.so $RUNPATH,'${ORIGIN}'; decoy real/libown.so; library a/libown.so; \
        ln -s ../real/libmiddle.so a/; app -lmiddle $RUNPATH,a";
    assert_agrees(script, "", Loads::Right);
    assert_agrees("library bin/a/libown.so; app -lown", "$ORIGIN/a", Loads::Right);
}

#[test]
fn a_build_for_this_cpu_comes_first() {
    assert_agrees("decoy a/libown.so; library a/glibc-hwcaps/x86-64-v2/libown.so; app -lown", "a", Loads::Right);
}

#[test]
fn the_systems_folders_can_be_ruled_out() {
    assert_agrees("library a/libown.so; app -lown -Wl,-z,nodefaultlib", "a", Loads::Nothing);
}

#[test]
fn a_folder_of_the_librarys_name_ends_the_search() {
    assert_agrees("mkdir -p a/libown.so; library b/libown.so; app -lown", "a:b", Loads::Nothing);
}

#[test]
fn odd_names_of_folders_are_kept() {
    assert_agrees("library '$LIBRARY/libown.so'; app -lown", "$LIBRARY", Loads::Right);
    let not_utf8 =
        r#"d=$(printf '\377'); library bin/libown.so; app -lown $RUNPATH,'$ORIGIN'; mv bin "$d"; ln -s "$d" bin"#;
    assert_agrees(not_utf8, "", Loads::Right);
}
