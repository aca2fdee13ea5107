//! A mirror of Debian's archive, and the checks that make its indexes trustworthy.

use std::cell::OnceCell;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::index::{Index, field};
use super::openpgp::{self, Key};
use super::{apt, deb};
use crate::download::Repository;
use crate::pins::Pin;

pub const MIRROR_VARIABLE: &str = "CUDA_SHIM_DEBIAN_MIRROR";

/// The signing subkeys of Debian's "Archive Automatic Signing Key" 12 and 13, which expire in 2031 and 2035.
const DEBIAN_FINGERPRINTS: &[&str] =
    &["4CB50190207B4758A3F73A796ED0E7B82643E131", "B8E5F13176D2A7A75220028078DBA3BC47EF2265"];
const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const KEYRING_PACKAGE: &str = "debian-archive-keyring";

const PACKAGES: &str = "main/binary-amd64/Packages.xz";
/// Many times their real sizes. They bound what is read before it can be checked.
const MOST_SMALL_FILE_BYTES: u64 = 4 << 20;
const MOST_PACKED_INDEX_BYTES: u64 = 64 << 20;

/// Whose signature counts, and for how long.
pub struct Trust {
    /// A file of keys that are all trusted.
    pub keyring: Option<PathBuf>,
    /// Keys that are taken from the archive itself, for a machine whose keyring is missing or old.
    pub fingerprints: Vec<String>,
    pub takes_expired_indexes: bool,
}

impl Trust {
    /// Debian's keys, and this machine's rule on expiry.
    pub fn in_debian() -> Self {
        Self {
            keyring: Some(PathBuf::from(DEBIAN_KEYRING)).filter(|file| file.exists()),
            fingerprints: DEBIAN_FINGERPRINTS.iter().map(ToString::to_string).collect(),
            takes_expired_indexes: apt::takes_expired_indexes(),
        }
    }
}

pub struct Archive {
    pub(super) repository: Repository,
    trust: Trust,
    keyring: Vec<Key>,
    keys_by_fingerprint: OnceCell<Vec<Key>>,
}

impl Archive {
    /// `mirror` is the URL or the folder that holds `dists` and `pool`.
    pub fn new(mirror: &str, trust: Trust) -> Result<Self> {
        let read = |file: &PathBuf| {
            let keys = fs::read(file).map_err(Into::into).and_then(|keyring| openpgp::keys(&keyring));
            keys.with_context(|| format!("cannot read the keyring {}", file.display()))
        };
        let keyring = trust.keyring.as_ref().map(read).transpose()?.unwrap_or_default();
        Ok(Self { repository: Repository::new(mirror), trust, keyring, keys_by_fingerprint: OnceCell::new() })
    }

    /// The mirror that the user names in the environment.
    pub fn named_mirror() -> Option<String> {
        env::var(MIRROR_VARIABLE).ok().filter(|mirror| !mirror.is_empty())
    }

    /// The mirror of this machine's apt.
    pub fn machines_mirror() -> Result<String> {
        apt::mirror()
            .with_context(|| format!("this machine has no Debian mirror; set {MIRROR_VARIABLE} to the URL of one"))
    }

    /// `None` if the mirror does not carry the suite.
    pub(super) fn index(&self, suite: &str) -> Result<Option<Index>> {
        let signed = self.repository.read(&format!("dists/{suite}/InRelease"), MOST_SMALL_FILE_BYTES)?;
        let Some(signed) = signed else { return Ok(None) };
        let release = self.verified(&signed, suite)?;
        let names = ["Suite", "Codename"].map(|name| field(&release, name));
        ensure!(names.contains(&Some(suite)), "its InRelease is that of another suite");
        if let Some(end) = field(&release, "Valid-Until").filter(|_| !self.trust.takes_expired_indexes) {
            let is_valid = httpdate::parse_http_date(&end.replace("UTC", "GMT"))? > SystemTime::now();
            ensure!(is_valid, "its index expired on {end}. Check the clock, or use another mirror or --allow-expired");
        }

        let hashes = release.lines().skip_while(|&line| line != "SHA256:").skip(1);
        let mut pins = hashes.take_while(|line| line.starts_with(' ')).filter_map(|line| Pin::parse(line).ok());
        let pin = pins.find(|pin| pin.path == PACKAGES).with_context(|| format!("its InRelease lacks {PACKAGES}"))?;
        let mut packed = tempfile::tempfile()?;
        let mut download = |path: &str| {
            let pin = Pin { path: &format!("dists/{suite}/{path}"), ..pin };
            self.repository.download(&pin, &mut packed, &ProgressBar::hidden())
        };
        // While a mirror is being updated, the index that goes with this InRelease may be there only under its hash.
        let by_hash = format!("main/binary-amd64/by-hash/SHA256/{}", pin.sha256);
        download(PACKAGES).or_else(|error| download(&by_hash).or(Err(error)))?;
        let title = format!("{suite}, {}", field(&release, "Date").unwrap_or("undated"));
        Index::unpack(title, BufReader::new(packed)).map(Some)
    }

    fn verified(&self, signed: &[u8], suite: &str) -> Result<String> {
        let message = openpgp::Message::parse(signed).context("its InRelease is not a signed message")?;
        if let Some(text) = message.text_if_signed_by(&self.keyring) {
            return Ok(text);
        }
        let complaint = "its InRelease has no good signature of a trusted key";
        ensure!(!self.trust.fingerprints.is_empty(), complaint);
        if self.keys_by_fingerprint.get().is_none() {
            self.keys_by_fingerprint.set(self.fetch_keys(suite).context(complaint)?).ok();
        }
        self.keys_by_fingerprint.get().and_then(|keys| message.text_if_signed_by(keys)).context(complaint)
    }

    /// Nothing on the way to these keys is trusted, or written to a file. Their fingerprints alone vouch for them.
    fn fetch_keys(&self, suite: &str) -> Result<Vec<Key>> {
        let read = |path: &str, most| self.repository.read(path, most)?.with_context(|| format!("{path} is missing"));
        let packed = read(&format!("dists/{suite}/{PACKAGES}"), MOST_PACKED_INDEX_BYTES)?;
        let index = Index::unpack(String::new(), &packed[..])?;
        let package = index.named(KEYRING_PACKAGE).next().with_context(|| format!("{KEYRING_PACKAGE} is missing"))?;
        let path = package.pin()?.path;
        ensure!(path.starts_with("pool/") && !path.contains(".."), "{path} is outside the archive");
        deb::with_files(&read(path, MOST_SMALL_FILE_BYTES)?[..], |mut files| {
            let mut keys = Vec::new();
            for file in files.entries()? {
                let mut content = Vec::new();
                file?.take(MOST_SMALL_FILE_BYTES).read_to_end(&mut content)?;
                let found = openpgp::keys(&content).into_iter().flatten();
                keys.extend(found.filter(|key| self.trust.fingerprints.contains(&key.fingerprint())));
            }
            Ok(keys)
        })
    }
}
