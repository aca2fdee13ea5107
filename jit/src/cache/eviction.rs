//! Keeps the cache within its size, least recently used first. Only files with our kind of name are touched.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::{Cache, ENTRY, LOCK, PARTIAL};

/// A lock or a partial entry this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheUsage {
    pub entries: usize,
    pub bytes: u64,
}

struct OwnFile {
    path: PathBuf,
    is_entry: bool,
    bytes: u64,
    used: SystemTime,
}

impl Cache {
    pub fn usage(&self) -> io::Result<CacheUsage> {
        let files = self.own_files()?;
        let entries = files.iter().filter(|file| file.is_entry).count();
        Ok(CacheUsage { entries, bytes: files.iter().map(|file| file.bytes).sum() })
    }

    pub fn clear(&self) -> io::Result<()> {
        self.own_files()?.iter().try_for_each(remove)
    }

    pub(super) fn account_for(&self, written: u64) -> io::Result<()> {
        let mut headroom = self.headroom.lock();
        *headroom = match headroom.checked_sub(written) {
            Some(left) => left,
            // Other processes write too, so each takes only a share of what is free.
            None => (self.max_bytes - self.evict()?) / 16,
        };
        Ok(())
    }

    /// Returns the bytes that remain.
    fn evict(&self) -> io::Result<u64> {
        let (mut entries, leftovers): (Vec<_>, Vec<_>) = self.own_files()?.into_iter().partition(|file| file.is_entry);
        let is_abandoned = |file: &&OwnFile| file.used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER);
        leftovers.iter().filter(is_abandoned).try_for_each(remove)?;

        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        // Going somewhat below the limit saves a scan at each later write.
        let goal = if total > self.max_bytes { self.max_bytes - self.max_bytes / 10 } else { total };
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        while total > goal
            && let Some(oldest) = entries.pop()
        {
            remove(&oldest)?;
            total -= oldest.bytes;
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
    let name = file.file_name();
    let (key, suffix) = name.to_str()?.split_once('.')?;
    blake3::Hash::from_hex(key).ok()?;
    let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
    let is_entry = suffix == ENTRY;
    let is_ours = is_entry || suffix == LOCK || suffix.ends_with(PARTIAL);
    is_ours.then_some(OwnFile { path: file.path(), is_entry, bytes: metadata.len(), used: metadata.modified().ok()? })
}

fn remove(file: &OwnFile) -> io::Result<()> {
    match fs::remove_file(&file.path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
