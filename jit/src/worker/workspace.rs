//! What a supervisor gives the compiling process, and makes of its end: a folder, a log and a limit on memory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use super::platform::{self, Channel};
use super::{protocol, selection, server};
use crate::private_files::{self, Access};
use crate::{Error, ErrorKind};

const FOLDER_PREFIX: &str = "cuda-shim-worker-";
const LOG_NAME: &str = "stderr.log";
/// Locked for as long as the supervisor lives.
const LOCK_NAME: &str = "supervisor.lock";
/// A younger lock may be one that its supervisor is about to take.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// Of a longer log, this much of the start and of the end is kept.
const LOG_END_BYTES: usize = 2000;
const LEAST_ROOM_BYTES: u64 = 1 << 20;
const MEMORY_VARIABLE: &str = "CUDA_SHIM_COMPILE_MEMORY";

/// Dropping it removes the folder.
pub struct Workspace {
    folder: PathBuf,
    lock: Option<File>,
    memory_mib: u64,
}

/// How the compiling process ended.
pub enum End {
    /// The host hung up, and may still be listening for the log.
    Dismissed,
    Died(ExitStatus),
}

/// Has `supervise` run the compiling process to its end, then removes its files and reports to the host.
pub fn supervise_in_workspace(host: &Channel, supervise: impl FnOnce(&Workspace) -> io::Result<End>) {
    let last_words = Workspace::create().and_then(|workspace| Ok(workspace.last_words(supervise(&workspace)?)));
    let error =
        last_words.unwrap_or_else(|cause| ErrorKind::NoCompiler.because(format!("the worker cannot start: {cause}")));
    protocol::send(host, &Err::<(), _>(error)).ok();
}

/// The first of the usual folder and the spare ones that has room. comgr needs one even if the environment names none.
pub fn temporary_folder() -> io::Result<PathBuf> {
    // A full disk may still take an empty file.
    let zeroes = vec![0; LEAST_ROOM_BYTES.min(private_files::largest_file_bytes()) as usize];
    let tried = |folder: PathBuf| tempfile::tempfile_in(&folder)?.write_all(&zeroes).map(|()| folder);
    let usual = std::env::temp_dir();
    tried(usual.clone()).or_else(|cause| {
        let spare = platform::spare_folders().into_iter().find_map(|folder| tried(folder).ok());
        spare.ok_or_else(|| io::Error::other(format!("cannot write to {}: {cause}", usual.display())))
    })
}

impl Workspace {
    fn create() -> io::Result<Self> {
        let mut names = tempfile::Builder::new();
        let folder = names
            .prefix(FOLDER_PREFIX)
            .disable_cleanup(true)
            .make_in(temporary_folder()?, private_files::create_folder)?;
        let folder = folder.path().to_owned();
        let chosen_mib = std::env::var(MEMORY_VARIABLE).ok().and_then(|mib| mib.parse().ok());
        let memory_mib = chosen_mib.unwrap_or_else(|| (platform::machine_memory_bytes() >> 21).max(4096));
        let mut workspace = Self { folder, lock: None, memory_mib };
        let lock = private_files::open(&workspace.folder.join(LOCK_NAME), Access::Create)?;
        // Where there are no locks, nobody can take this one either.
        lock.lock().ok();
        workspace.lock = Some(lock);
        Ok(workspace)
    }

    /// The compiling process's standard error, which it can also read.
    pub fn create_log(&self) -> io::Result<File> {
        File::create_new(self.folder.join(LOG_NAME))
    }

    /// What to set in the compiling process's environment, or to remove from it.
    pub fn environment(&self) -> [(&str, Option<&OsStr>); 6] {
        let folder = Some(self.folder.as_os_str());
        [
            ("TMPDIR", folder),
            ("TMP", folder),
            ("TEMP", folder),
            ("AMD_COMGR_CACHE", Some("0".as_ref())),
            // These would change the code behind the back of the cache's key.
            ("AMD_COMGR_DRIVER_OPTIONS_APPEND", None),
            ("CCC_OVERRIDE_OPTIONS", None),
        ]
    }

    pub fn memory_limit_bytes(&self) -> u64 {
        self.memory_mib.saturating_mul(1 << 20).saturating_add(server::STACK_BYTES as u64)
    }

    /// Removes the folders of supervisors that were killed.
    pub fn remove_abandoned_ones(&self) {
        let is_abandoned = |folder: &Path| {
            private_files::check_folder(folder).ok()?;
            let lock = private_files::open(&folder.join(LOCK_NAME), Access::Read).ok()?;
            let age = lock.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            Some(age > ABANDONED_AFTER && lock.try_lock_shared().is_ok())
        };
        for file in self.folder.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let is_workers = file.file_name().as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes());
            if is_workers && is_abandoned(&file.path()) == Some(true) {
                fs::remove_dir_all(file.path()).ok();
            }
        }
    }

    fn last_words(&self, end: End) -> Error {
        let log = self.log().unwrap_or_default();
        let End::Died(status) = end else { return ErrorKind::CompilerFailed.because(log) };
        let words = format!("the compiler ended with {status}\n{}", log.trim_end());
        let with = |hint: &str| ErrorKind::CompilerFailed.because(format!("{words}{hint}"));
        // LLVM throws nothing, so the C++ exception that Rust complains of is a failed `new`.
        if ["memory", "bad_alloc", "foreign exception"].iter().any(|sign| log.contains(sign)) {
            with(&format!("\nIt may use {} MiB, the limit in {MEMORY_VARIABLE}.", self.memory_mib))
        } else if platform::was_killed(status) {
            with("\nThe system does that when it runs out of memory.")
        } else {
            with("").worth_retrying()
        }
    }

    fn log(&self) -> io::Result<String> {
        let log = selection::without_functions(&String::from_utf8_lossy(&fs::read(self.folder.join(LOG_NAME))?));
        if log.len() <= 2 * LOG_END_BYTES {
            return Ok(log);
        }
        let (start_end, end_start) =
            (log.floor_char_boundary(LOG_END_BYTES), log.floor_char_boundary(log.len() - LOG_END_BYTES));
        Ok(format!("{}\n[...]\n{}", &log[..start_end], &log[end_start..]))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // Windows keeps a folder while a file in it is open.
        self.lock = None;
        fs::remove_dir_all(&self.folder).ok();
    }
}
