//! Keeps the cache within its size, least recently used first. Only files with our kind of name are touched.
//!
//! Listing a full folder takes long, so writers keep a running total in a ledger, whose lock makes them take turns.
//! They add to it before they write, so a killed one leaves it too high, which only brings the next listing forward.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Cache, ENTRY, LOCK, Lock, PARTIAL_NAME, content, entry};
use crate::key::Key;
use crate::private_files;

pub const LEDGER_NAME: &str = "size.ledger";
/// The most that the ledger itself takes.
const LEDGER_BYTES: u64 = 64;
const LEDGER_KEY: Key = Key([0; 32]);
/// The folder is listed again after this long, and a lock this old was left by a process that was killed.
const STALE_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheUsage {
    pub entries: usize,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Ledger {
    bytes: u64,
    listed: SystemTime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Entry,
    Lock,
    Partial,
    Ledger,
}

struct OwnFile {
    path: PathBuf,
    kind: Kind,
    bytes: u64,
    used: SystemTime,
}

impl Cache {
    pub fn usage(&self) -> io::Result<CacheUsage> {
        let files = self.own_files()?;
        let entries = files.iter().filter(|file| file.kind == Kind::Entry).count();
        Ok(CacheUsage { entries, bytes: files.iter().map(|file| file.bytes).sum() })
    }

    pub fn clear(&self) -> io::Result<()> {
        self.own_files()?.iter().map(remove).fold(Ok(()), io::Result::and)
    }

    /// Gives the turn to write that many bytes, or nothing if they cannot fit.
    pub(super) fn make_room(&self, bytes: u64) -> io::Result<Option<Lock>> {
        if private_files::largest_file_bytes() < bytes.max(LEDGER_BYTES) {
            return Ok(None);
        }
        let room = self.max_bytes.saturating_sub(LEDGER_BYTES);
        // What can never fit must not push the others out.
        let wanted = if bytes <= room { bytes } else { 0 };
        let take_turn = || Lock::take(self.folder.join(LEDGER_NAME));
        // The cache may be cleared meanwhile.
        let mut turn = Some(take_turn()?).filter(Lock::has_its_name).map_or_else(take_turn, Ok)?;
        let known = content(&turn.file, LEDGER_BYTES).and_then(|bytes| entry::decode::<Ledger>(LEDGER_KEY, &bytes));
        let is_enough = |ledger: &Ledger| {
            ledger.bytes <= room - wanted && ledger.listed.elapsed().is_ok_and(|age| age < STALE_AFTER)
        };
        let mut ledger = match known.filter(is_enough) {
            Some(ledger) => ledger,
            None => {
                turn = turn.with_heartbeat();
                Ledger { bytes: self.evict(room - wanted)?, listed: SystemTime::now() }
            }
        };
        let fits = ledger.bytes + bytes <= room;
        ledger.bytes += if fits { bytes } else { 0 };
        let (mut file, record) = (&*turn.file, entry::encode(LEDGER_KEY, &ledger).map_err(io::Error::other)?);
        file.rewind()?;
        file.write_all(&record)?;
        file.set_len(record.len() as u64)?;
        Ok(fits.then_some(turn))
    }

    /// Returns the bytes that remain, which exceed `allowed` only if files cannot be removed.
    fn evict(&self, allowed: u64) -> io::Result<u64> {
        let mut files = self.own_files()?;
        files.retain(|file| match file.kind {
            Kind::Entry => true,
            Kind::Ledger => false,
            Kind::Lock if !file.used.elapsed().is_ok_and(|age| age > STALE_AFTER) => true,
            Kind::Lock | Kind::Partial => remove(file).is_err(),
        });
        let mut total: u64 = files.iter().map(|file| file.bytes).sum();
        // Going somewhat below the limit saves a listing at each later write.
        let goal = if total > allowed { allowed - allowed / 10 } else { total };
        files.sort_by_key(|file| file.used);
        for oldest in files.iter().filter(|file| file.bytes > 0) {
            if total > goal && remove(oldest).is_ok() {
                total -= oldest.bytes;
            }
        }
        Ok(total)
    }

    fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        Ok(listing.filter_map(|file| own_file(&file.ok()?)).collect())
    }
}

fn own_file(file: &fs::DirEntry) -> Option<OwnFile> {
    let kind = kind_of(file.file_name().to_str()?)?;
    let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
    Some(OwnFile { path: file.path(), kind, bytes: metadata.len(), used: metadata.modified().ok()? })
}

fn kind_of(name: &str) -> Option<Kind> {
    match name {
        LEDGER_NAME => Some(Kind::Ledger),
        PARTIAL_NAME => Some(Kind::Partial),
        _ => match name.split_once('.').filter(|(key, _)| blake3::Hash::from_hex(key).is_ok())?.1 {
            ENTRY => Some(Kind::Entry),
            LOCK => Some(Kind::Lock),
            // Version 0.1 named these after their keys.
            ending => ending.ends_with(".partial").then_some(Kind::Partial),
        },
    }
}

fn remove(file: &OwnFile) -> io::Result<()> {
    match fs::remove_file(&file.path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
