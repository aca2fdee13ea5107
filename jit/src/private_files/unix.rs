//! Privacy by owner and mode.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use super::Access;

pub fn users_cache_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").and_then(|path| std::path::absolute(path).ok());
    named.or_else(|| Some(env::home_dir()?.join(".cache")))
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

pub fn open_folder(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)
}

/// Follows no link, and does not wait for the other end of a named pipe.
pub fn open(path: &Path, mut options: OpenOptions, _access: Access) -> io::Result<File> {
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

pub fn is_private(file: &File) -> io::Result<bool> {
    let metadata = file.metadata()?;
    // SAFETY: `geteuid` has no preconditions.
    Ok(metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0)
}

/// Writing beyond this ends the process with SIGXFSZ.
pub fn largest_file_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the result goes to a local.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
