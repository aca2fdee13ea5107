//! Compiled kernels and module interfaces on disk. Any trouble here costs a recompile and nothing more.

mod entry;
mod eviction;

use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use eviction::CacheUsage;

use crate::key::Key;

const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// A process that was stopped while it held a lock must not hold up the others for ever.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

const ENTRY: &str = "entry";
const LOCK: &str = "lock";
const PARTIAL: &str = "partial";

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// What may be written before the folder must be measured again.
    headroom: Mutex<u64>,
}

impl Cache {
    /// Follows `CUDA_CACHE_PATH`, `CUDA_CACHE_MAXSIZE` and `CUDA_CACHE_DISABLE`.
    pub fn from_environment() -> Option<Self> {
        if env::var_os("CUDA_CACHE_DISABLE").is_some_and(|value| value == "1") {
            return None;
        }
        let path_in = |variable: &str| std::path::absolute(env::var_os(variable)?).ok();
        let parent = path_in("CUDA_CACHE_PATH")
            .or_else(|| path_in("XDG_CACHE_HOME"))
            .or_else(|| Some(env::home_dir()?.join(".cache")))?;
        let max_bytes = env::var("CUDA_CACHE_MAXSIZE").ok().and_then(|bytes| bytes.parse().ok());
        Some(Self::new(parent.join("cuda-shim"), max_bytes.unwrap_or(DEFAULT_MAX_BYTES)))
    }

    pub fn new(folder: PathBuf, max_bytes: u64) -> Self {
        Self { folder, max_bytes, headroom: Mutex::new(0) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    /// Creates the folder, and checks that it is private and can be written.
    pub fn check(&self) -> io::Result<()> {
        self.prepare()?;
        tempfile::tempfile_in(&self.folder).map(drop)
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

    fn prepare(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        require_private(&fs::metadata(&self.folder)?)
    }

    fn read<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        require_private(&fs::metadata(&self.folder).ok()?).ok()?;
        let mut file = File::open(self.path(key, ENTRY)).ok()?;
        require_private(&file.metadata().ok()?).ok()?;
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes).ok()?;
        let value = entry::decode(key, &bytes)?;
        // Eviction goes by this time. A read-only cache still serves.
        file.set_modified(SystemTime::now()).ok();
        Some(value)
    }

    fn write(&self, key: Key, value: &impl Serialize) -> io::Result<()> {
        let bytes = entry::encode(key, value).map_err(io::Error::other)?;
        if bytes.len() as u64 > self.max_bytes {
            return Ok(());
        }
        let mut file = tempfile::Builder::new()
            .prefix(&format!("{key}."))
            .suffix(&format!(".{PARTIAL}"))
            .tempfile_in(&self.folder)?;
        file.write_all(&bytes)?;
        file.persist(self.path(key, ENTRY))?;
        self.account_for(bytes.len() as u64)
    }

    fn lock(&self, key: Key) -> io::Result<Lock> {
        self.prepare()?;
        let path = self.path(key, LOCK);
        let file = File::options().create(true).append(true).mode(0o600).open(&path)?;
        let start = Instant::now();
        while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) && start.elapsed() < LOCK_PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(Lock { path, file })
    }
}

struct Lock {
    path: PathBuf,
    file: File,
}

impl Drop for Lock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
        // Closing would not be enough: a forked child may share the descriptor.
        self.file.unlock().ok();
    }
}

/// Entries are executable code, so whoever can write them could run code as this user.
fn require_private(metadata: &fs::Metadata) -> io::Result<()> {
    // SAFETY: `geteuid` has no preconditions.
    if metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0 {
        Ok(())
    } else {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users can write to it"))
    }
}

#[cfg(test)]
mod tests;
