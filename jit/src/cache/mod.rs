//! Compiled kernels and module interfaces on disk. Any trouble here costs a recompile and nothing more.

pub mod entry;
mod eviction;
mod lock;

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use eviction::CacheUsage;
use lock::Lock;

use crate::key::Key;
use crate::private_files::{self, Access};

const DEFAULT_MAX_BYTES: u64 = 1 << 30;

/// The endings of files that are named after a key.
const ENTRY: &str = "entry";
const LOCK: &str = "lock";
/// The entry that is being written. One name serves, since writers take turns, and so killed ones leave only one file.
const PARTIAL_NAME: &str = "next-entry.partial";

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

impl Cache {
    /// Follows `CUDA_CACHE_PATH`, `CUDA_CACHE_MAXSIZE` and `CUDA_CACHE_DISABLE`.
    pub fn from_environment() -> Option<Self> {
        if env::var_os("CUDA_CACHE_DISABLE").is_some_and(|value| value == "1") {
            return None;
        }
        let named = env::var_os("CUDA_CACHE_PATH").and_then(|path| std::path::absolute(path).ok());
        let parent = named.or_else(private_files::users_cache_folder)?;
        let max_bytes = env::var("CUDA_CACHE_MAXSIZE").ok().and_then(|bytes| bytes.parse().ok());
        Some(Self::new(parent.join("cuda-shim"), max_bytes.unwrap_or(DEFAULT_MAX_BYTES)))
    }

    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder, max_bytes }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    /// Creates the folder, and checks that it is private and can be written.
    pub fn check(&self) -> io::Result<()> {
        private_files::prepare_folder(&self.folder)?;
        tempfile::tempfile_in(&self.folder).map(drop)
    }

    pub fn contains(&self, key: Key) -> bool {
        self.path(key, ENTRY).exists()
    }

    /// Of several threads or processes that miss the same key, one makes the value and the others read it.
    pub(crate) fn get_or_make<T: Serialize + DeserializeOwned, E>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(value) = self.read(key) {
            return Ok(value);
        }
        let lock = self.lock(key).inspect_err(|error| self.complain(error));
        if let Some(value) = self.read(key) {
            return Ok(value);
        }
        let value = make()?;
        if lock.is_ok()
            && let Err(error) = self.write(key, &value)
        {
            self.complain(&error);
        }
        Ok(value)
    }

    fn complain(&self, error: &io::Error) {
        tracing::warn!("the kernel cache {} cannot be used: {error}", self.folder.display());
    }

    fn path(&self, key: Key, extension: &str) -> PathBuf {
        self.folder.join(format!("{key}.{extension}"))
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        private_files::check_folder(&self.folder).ok()?;
        let file = private_files::open(&self.path(key, ENTRY), Access::Read).ok()?;
        let value = entry::decode(key, &content(&file, self.max_bytes)?)?;
        // Eviction goes by this time. A read-only cache still serves.
        file.set_modified(SystemTime::now()).ok();
        Some(value)
    }

    fn write(&self, key: Key, value: &impl Serialize) -> io::Result<()> {
        let bytes = entry::encode(key, value).map_err(io::Error::other)?;
        // The folder may have been removed during the compile.
        private_files::prepare_folder(&self.folder)?;
        let Some(_turn) = self.make_room(bytes.len() as u64)? else { return Ok(()) };
        let partial = self.folder.join(PARTIAL_NAME);
        fs::remove_file(&partial).ok();
        let write = || {
            private_files::open(&partial, Access::Create)?.write_all(&bytes)?;
            fs::rename(&partial, self.path(key, ENTRY))
        };
        write().inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    /// Nothing once another has had its turn. If that left no entry, taking turns would only repeat a failure slowly.
    fn lock(&self, key: Key) -> io::Result<Option<Lock>> {
        private_files::prepare_folder(&self.folder)?;
        let lock = Some(Lock::take(self.path(key, LOCK))?).filter(Lock::has_its_name).map(Lock::removed_at_the_end);
        Ok(lock.filter(|lock| !lock.is_spent()).map(Lock::with_heartbeat))
    }
}

/// Nothing if the file is too large to be what is wanted.
fn content(mut file: &File, most_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    (file.metadata().ok()?.len() <= most_bytes && file.read_to_end(&mut bytes).is_ok()).then_some(bytes)
}

#[cfg(test)]
mod tests;
