//! Which packages are taken from a Debian archive, and which archives are refused.

use std::fs;
use std::process::Command;

use anyhow::Result;
use provision::debian::{Archive, Trust};
use provision::{RECORD, Staging};
use tempfile::{TempDir, tempdir};
use testkit::RunExt;

use crate::mirror::{FAR_FUTURE, LIBRARIES, Mirror, PACKAGES, Signer, measure};

fn trust_in(signer: &Signer) -> Trust {
    Trust { keyring: Some(signer.keyring()), fingerprints: Vec::new(), takes_expired_indexes: false }
}

/// The installation is `it` in the folder.
fn install(address: &str, trust: Trust, wanted: &str) -> Result<TempDir> {
    let home = tempdir()?;
    let staging = Staging::lock(&home.path().join("it"))?;
    Archive::new(address, trust)?.select(wanted)?.stage("a test", &staging)?;
    staging.commit().map(|()| home)
}

/// Each package that is installed, as `name=version`.
fn taken(mirror: &Mirror, wanted: &str) -> String {
    let home = install(mirror.address(), trust_in(&mirror.signer), wanted).unwrap();
    let files = home.path().join("it/lib").read_dir().unwrap().map(Result::unwrap);
    let mut packages: Vec<_> = files
        .map(|file| format!("{}={}", file.file_name().display(), fs::read_to_string(file.path()).unwrap()))
        .collect();
    packages.sort();
    packages.join(" ")
}

#[track_caller]
fn assert_refused(mirror: &Mirror, trust: Trust, cause: &str) {
    let error = format!("{:#}", install(mirror.address(), trust, "hip").unwrap_err());
    assert!(error.contains(cause), "{error}");
}

fn with_one_package(mirror: Mirror) -> Mirror {
    mirror.publish("sid", &[mirror.package("hip", "7.2-1", "")]);
    mirror
}

#[test]
fn a_package_is_followed_from_experimental_to_stable_as_its_dependencies_change() {
    let mirror = Mirror::new();
    let package = |name, version, fields| mirror.package(name, version, fields);
    let old = [package("hip", "6.4-1", "Depends: comgr"), package("comgr", "7.0-1", "Depends: llvm21")];
    let shared = [package("llvm21", "21", ""), package("llvm22", "22", ""), package("zlib", "1.3", "")];
    let new = [
        package("hip", "7.2.4-1~exp2", "Depends: comgr (>= 7.2.0~), libc6 (>= 2.38), zlib:any"),
        package("comgr", "7.2.4-1", "Depends: llvm22, clang-22-dev"),
    ];
    mirror.publish("sid", &[&old[..], &shared].concat());
    mirror.publish("experimental", &[&new[..], &[package("zlib", "2.0", "")]].concat());
    assert_eq!(taken(&mirror, "hip (>= 7.2~)"), "comgr=7.2.4-1 hip=7.2.4-1~exp2 llvm22=22 zlib=1.3");

    let later = [package("hip", "7.10-1", "Depends: llvm23"), package("hip", "7.9-1", ""), package("llvm23", "23", "")];
    mirror.publish("sid", &later);
    assert_eq!(taken(&mirror, "hip (>= 7.2~)"), "hip=7.10-1 llvm23=23");

    mirror.publish("sid", &shared);
    mirror.publish("experimental", &[]);
    mirror.publish("stable", &later);
    assert_eq!(taken(&mirror, "hip (>= 7.2~)"), "hip=7.10-1 llvm23=23");
}

#[test]
fn alternatives_virtual_packages_cycles_and_late_demands_are_resolved() {
    let mirror = Mirror::new();
    let package = |name, version, fields| mirror.package(name, version, fields);
    let sid = [
        package("elf-t64", "1", "Provides: other, elf (= 1)\nDepends: hip"),
        package("cxx", "14", "Depends: base (= 14)"),
        package("base", "14", ""),
        package("rocr", "7", "Pre-Depends: cxx (>> 15)"),
    ];
    mirror.publish("sid", &sid);
    let hip = package("hip", "7", "Depends: cxx, gone | elf (>= 1), rocr");
    mirror.publish("experimental", &[hip, package("cxx", "16", "Depends: base (= 16)"), package("base", "16", "")]);
    assert_eq!(taken(&mirror, "hip"), "base=16 cxx=16 elf-t64=1 hip=7 rocr=7");
}

#[test]
fn what_is_missing_is_named() {
    let mirror = Mirror::new();
    assert_refused(&mirror, trust_in(&mirror.signer), "sid: not on this mirror");
    let hip = mirror.package("hip", "7", "Depends: comgr (>= 3)");
    mirror.publish("sid", &[hip.clone(), mirror.package("comgr", "2", "")]);
    assert_refused(&mirror, trust_in(&mirror.signer), "sid: no comgr (>= 3)");
    mirror.publish("sid", &[hip, mirror.package("comgr", "3", "")]);
    fs::remove_file(mirror.path("pool/comgr_3.deb")).unwrap();
    assert_refused(&mirror, trust_in(&mirror.signer), "cannot download pool/comgr_3.deb: there is no such file");
}

#[test]
fn a_server_is_read_as_a_folder_is_and_the_packages_are_recorded() {
    let mirror = with_one_package(Mirror::new());
    let (sha256, _) = measure(&mirror.path("pool/hip_7.2-1.deb"));
    for address in [mirror.serve(), format!("file://{}", mirror.address())] {
        let home = install(&address, trust_in(&mirror.signer), "hip").unwrap();
        let record = fs::read_to_string(home.path().join("it").join(RECORD)).unwrap();
        assert!(record.lines().any(|line| line.starts_with(&sha256) && line.ends_with("hip_7.2-1.deb")), "{record}");
    }
}

#[test]
fn an_index_counts_only_as_it_was_signed() {
    for algorithm in ["ed25519", "rsa2048"] {
        let (mirror, stranger) = (with_one_package(Mirror::signed_with(algorithm)), Signer::new(algorithm));
        assert_eq!(taken(&mirror, "hip"), "hip=7.2-1");
        assert_refused(&mirror, trust_in(&stranger), "no good signature");

        let file = mirror.path("dists/sid/InRelease");
        let signed = fs::read_to_string(&file).unwrap();
        let refused_as = |text: &str, cause| {
            fs::write(&file, text).unwrap();
            assert_refused(&mirror, trust_in(&mirror.signer), cause);
        };
        refused_as(&signed.replace("2100", "2200"), "no good signature");
        refused_as(&signed[..signed.len() - 100], "InRelease");
        refused_as(&format!("Codename: sid\n{signed}"), "not a signed message");
        refused_as(&fs::read_to_string(mirror.path("dists/sid/Release")).unwrap(), "not a signed message");
        mirror.publish("stable", &[]);
        refused_as(&fs::read_to_string(mirror.path("dists/stable/InRelease")).unwrap(), "another suite");
    }
}

#[test]
fn a_signature_over_sha_1_does_not_count() {
    let mirror = with_one_package(Mirror::signed_with("rsa2048"));
    let mut gpg = mirror.signer.gpg();
    gpg.current_dir(mirror.path("dists/sid")).args(["--digest-algo=SHA1", "--output=InRelease"]);
    gpg.args(["--clearsign", "Release"]).succeed();
    assert_refused(&mirror, trust_in(&mirror.signer), "no good signature");
}

#[test]
fn an_index_or_a_package_with_another_hash_is_refused() {
    let mirror = with_one_package(Mirror::new());
    let other = mirror.package("hip", "7.2-2", "");
    fs::copy(mirror.path("pool/hip_7.2-2.deb"), mirror.path("pool/hip_7.2-1.deb")).unwrap();
    assert_refused(&mirror, trust_in(&mirror.signer), "hip_7.2-1.deb: its SHA-256 is");
    mirror.write_index("sid", &[other]);
    assert_refused(&mirror, trust_in(&mirror.signer), "Packages.xz: its SHA-256 is");
}

#[test]
fn a_mirror_that_is_being_updated_has_the_index_under_its_hash() {
    let mirror = with_one_package(Mirror::new());
    let index = mirror.path(&format!("dists/sid/{PACKAGES}.xz"));
    let folder = index.with_file_name("by-hash/SHA256");
    fs::create_dir_all(&folder).and_then(|()| fs::rename(&index, folder.join(measure(&index).0))).unwrap();
    mirror.write_index("sid", &[]);
    assert_eq!(taken(&mirror, "hip"), "hip=7.2-1");
}

#[test]
fn an_expired_index_needs_leave() {
    let mirror = with_one_package(Mirror::new());
    mirror.sign("sid", "Sat, 01 Jan 2000 00:00:00 UTC", &mirror.signer);
    assert_refused(&mirror, trust_in(&mirror.signer), "expired on Sat, 01 Jan 2000");
    install(mirror.address(), Trust { takes_expired_indexes: true, ..trust_in(&mirror.signer) }, "hip").unwrap();
}

#[test]
fn a_keyring_may_be_armoured() {
    let mirror = with_one_package(Mirror::new());
    mirror.signer.gpg().arg("--output").arg(mirror.signer.keyring()).args(["--armor", "--export"]).succeed();
    assert_eq!(taken(&mirror, "hip"), "hip=7.2-1");
    fs::write(mirror.signer.keyring(), "no key").unwrap();
    assert_refused(&mirror, trust_in(&mirror.signer), "holds no OpenPGP key");
}

#[test]
fn without_a_current_keyring_the_archives_own_keys_count_by_their_fingerprints() {
    let (mirror, stranger) = (Mirror::new(), Signer::new("ed25519"));
    let keys = [&mirror.signer, &stranger].map(|signer| fs::read(signer.keyring()).unwrap()).concat();
    let keyring = mirror.package_of("debian-archive-keyring", "1", "", &[("usr/share/keyrings/all.pgp", &keys)]);
    mirror.publish("sid", &[mirror.package("hip", "7", ""), keyring]);
    let with = |keyring| Trust { keyring, fingerprints: mirror.signer.fingerprints(), takes_expired_indexes: false };
    install(mirror.address(), with(None), "hip").unwrap();
    install(mirror.address(), with(Some(stranger.keyring())), "hip").unwrap();
    mirror.sign("sid", FAR_FUTURE, &stranger);
    assert_refused(&mirror, with(None), "no good signature");
}

#[test]
fn the_built_in_fingerprints_vouch_for_debians_own_archive() {
    let mirror = Archive::named_mirror().map_or_else(Archive::machines_mirror, Ok).unwrap();
    let archive = Archive::new(&mirror, Trust { keyring: None, ..Trust::in_debian() }).unwrap();
    assert!(archive.select("zlib1g").unwrap().version.starts_with("1."));
}

/// The `libc.so.6` that the library is linked with stands for a glibc of the future.
#[test]
fn a_library_for_a_newer_glibc_loads_with_its_neighbour() {
    let work = tempdir().unwrap();
    let compile = |output: &str, source: &str, arguments: &[&str]| {
        fs::write(work.path().join("source.c"), source).unwrap();
        Command::new("cc").current_dir(&work).args(["source.c", "-o", output]).args(arguments).succeed();
        fs::read(work.path().join(output)).unwrap()
    };
    fs::write(work.path().join("versions"), "GLIBC_2.2.5 { __cxa_finalize; }; GLIBC_2.999 { __isoc23_strtol; };")
        .unwrap();
    let future = ["-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libc.so.6,--version-script=versions"];
    compile("future.so", "void __cxa_finalize() {} void __isoc23_strtol() {}", &future);
    let text = compile("text.so", r#"char *text = "42";"#, &["-shared", "-fPIC", "-Wl,-soname,libtext.so.1"]);
    let source = "extern char *text; long __isoc23_strtol(char *, char **, int);
        int answer() { return __isoc23_strtol(text, 0, 10); }";
    let answer = compile("answer.so", source, &["-shared", "-fPIC", "-nodefaultlibs", "text.so", "future.so"]);
    let host = "#include <dlfcn.h>
        int main(int count, char **words) {
            void *library = dlopen(words[1], RTLD_NOW);
            return library ? ((int (*)())dlsym(library, \"answer\"))() : 1;
        }";
    compile("host", host, &["-ldl"]);

    let mirror = Mirror::new();
    let [text_path, answer_path] = ["libtext.so.1", "libanswer.so.1"].map(|name| format!("{LIBRARIES}/{name}"));
    mirror.publish("sid", &[mirror.package_of("hip", "7", "", &[(&text_path, &text), (&answer_path, &answer)])]);
    let home = install(mirror.address(), trust_in(&mirror.signer), "hip").unwrap();
    let exit_code = |library| Command::new(work.path().join("host")).arg(library).finish().status.code();
    assert_eq!(exit_code(work.path().join("answer.so")), Some(1));
    assert_eq!(exit_code(home.path().join("it/lib/libanswer.so")), Some(42));
}
