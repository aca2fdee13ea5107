//! A small Debian archive in a folder, packed by the usual tools and signed by GnuPG.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::{TempDir, tempdir};
use testkit::RunExt;

pub const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
pub const PACKAGES: &str = "main/binary-amd64/Packages";
pub const FAR_FUTURE: &str = "Fri, 01 Jan 2100 00:00:00 UTC";

/// A key with a subkey that signs, as Debian's have.
pub struct Signer(TempDir);

impl Signer {
    pub fn new(algorithm: &str) -> Self {
        let signer = Self(tempdir().unwrap());
        signer.gpg().args(["--quick-generate-key", "archive", "ed25519", "cert"]).succeed();
        signer.gpg().args(["--quick-add-key", &signer.fingerprints()[0], algorithm, "sign"]).succeed();
        signer.gpg().arg("--output").arg(signer.keyring()).arg("--export").succeed();
        signer
    }

    pub fn gpg(&self) -> Command {
        let mut gpg = Command::new("gpg");
        gpg.env("GNUPGHOME", self.0.path()).args(["--batch", "--yes", "--passphrase="]);
        gpg
    }

    pub fn keyring(&self) -> PathBuf {
        self.0.path().join("exported.gpg")
    }

    /// The primary key's, and then the subkey's.
    pub fn fingerprints(&self) -> Vec<String> {
        let listing = self.gpg().args(["--list-keys", "--with-colons"]).succeed().stdout;
        listing.lines().filter_map(|line| Some(line.strip_prefix("fpr")?.trim_matches(':').to_owned())).collect()
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        Command::new("gpgconf").env("GNUPGHOME", self.0.path()).args(["--kill", "gpg-agent"]).finish();
    }
}

pub struct Mirror {
    folder: TempDir,
    pub signer: Signer,
}

impl Mirror {
    pub fn new() -> Self {
        Self::signed_with("ed25519")
    }

    pub fn signed_with(algorithm: &str) -> Self {
        Self { folder: tempdir().unwrap(), signer: Signer::new(algorithm) }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn address(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    /// A package whose one file, named after it, holds its version. Returns its paragraph for the index.
    pub fn package(&self, name: &str, version: &str, fields: &str) -> String {
        self.package_of(name, version, fields, &[(&format!("{LIBRARIES}/{name}"), version.as_bytes())])
    }

    pub fn package_of(&self, name: &str, version: &str, fields: &str, files: &[(&str, &[u8])]) -> String {
        let (work, file) = (tempdir().unwrap(), format!("pool/{name}_{version}.deb"));
        for (path, content) in files {
            write(&work.path().join("root").join(path), content);
        }
        write(&work.path().join("debian-binary"), b"2.0\n");
        fs::create_dir_all(self.path("pool")).unwrap();
        Command::new("tar").current_dir(&work).args(["-cJf", "data.tar.xz", "-C", "root", "."]).succeed();
        let mut ar = Command::new("ar");
        ar.current_dir(&work).arg("rc").arg(self.path(&file)).args(["debian-binary", "data.tar.xz"]).succeed();
        let (sha256, bytes) = measure(&self.path(&file));
        let own = format!("Package: {name}\nVersion: {version}\nFilename: {file}\nSize: {bytes}\nSHA256: {sha256}");
        format!("{}\n\n", format!("{own}\n{fields}").trim())
    }

    pub fn publish(&self, suite: &str, paragraphs: &[String]) {
        self.write_index(suite, paragraphs);
        self.sign(suite, FAR_FUTURE, &self.signer);
    }

    pub fn write_index(&self, suite: &str, paragraphs: &[String]) {
        let index = self.path(&format!("dists/{suite}/{PACKAGES}"));
        write(&index, paragraphs.concat().as_bytes());
        Command::new("xz").args(["-0", "--force"]).arg(index).succeed();
    }

    pub fn sign(&self, suite: &str, valid_until: &str, signer: &Signer) {
        let folder = self.path(&format!("dists/{suite}"));
        let (sha256, bytes) = measure(&folder.join(format!("{PACKAGES}.xz")));
        // Signing escapes the dash, and ignores the blanks at the end.
        let fields = format!("Codename: {suite}\nValid-Until: {valid_until}\n-Note: odd  ");
        write(&folder.join("Release"), format!("{fields}\nSHA256:\n {sha256} {bytes} {PACKAGES}.xz\n").as_bytes());
        signer.gpg().current_dir(folder).args(["--output=InRelease", "--clearsign", "Release"]).succeed();
    }

    /// Serves the folder on loopback until the tests end, and returns its URL.
    pub fn serve(&self) -> String {
        let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.path(""));
        let url = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let file = fs::read(folder.join(&request[0].split(' ').nth(1).unwrap()[1..]));
                let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                client.write_all(&[head.as_bytes(), &body].concat()).ok();
            }
        });
        url
    }
}

fn write(path: &Path, content: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
}

pub fn measure(file: &Path) -> (String, u64) {
    (Command::new("sha256sum").arg(file).succeed().stdout[..64].to_owned(), file.metadata().unwrap().len())
}
