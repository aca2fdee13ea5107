//! Locks between processes. The system releases a killed holder's; a heartbeat tells a busy holder from a stopped one.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crate::private_files::{self, Access};

/// A holder that gives no sign of life for this long loses its lock.
pub const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 10 });
const HEARTBEAT: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_millis(2);

pub struct Lock {
    path: PathBuf,
    pub file: Arc<File>,
    is_removed_at_the_end: bool,
    /// Dropping the sender ends the thread.
    heart: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lock {
    pub fn take(path: PathBuf) -> io::Result<Self> {
        let open = || private_files::open(&path, Access::Update);
        // What has this name may be a link, or a file that we cannot use.
        let mut file = open().or_else(|error| fs::remove_file(&path).map_err(|_| error).and_then(|()| open()))?;
        while !wait_for(&file) {
            let is_the_same = |other: &File| time_of(other) == time_of(&file);
            // Another waiter may have replaced the file already, and then holds the new one.
            if is_the_same(&open()?) {
                fs::remove_file(&path)?;
            }
            // Older Windows frees a removed file's name only once it is closed.
            let new = Some(open()?).filter(|new| !is_the_same(new));
            file = new.ok_or_else(|| io::Error::other("a stopped process holds a lock in it"))?;
        }
        Ok(Self { path, file: Arc::new(file), is_removed_at_the_end: false, heart: None })
    }

    /// Not if its file was removed during the wait.
    pub fn has_its_name(&self) -> bool {
        private_files::open(&self.path, Access::Read).is_ok_and(|named| time_of(&named) == time_of(&self.file))
    }

    /// For work that may take longer than [`PATIENCE`].
    pub fn with_heartbeat(mut self) -> Self {
        let ((heart, end), file) = (mpsc::channel(), self.file.clone());
        let beat = move || {
            while end.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                file.set_modified(SystemTime::now()).ok();
            }
        };
        self.heart =
            thread::Builder::new().name("cuda-shim-lock".into()).spawn(beat).ok().map(|thread| (heart, thread));
        self
    }

    pub fn removed_at_the_end(mut self) -> Self {
        self.is_removed_at_the_end = true;
        self
    }

    /// Whether an earlier holder removed it. On older Windows it still has its name while others have it open.
    pub fn is_spent(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.len() > 0)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // It has the file open, and Windows lists a removed file until it is closed.
        if let Some((heart, thread)) = self.heart.take() {
            drop(heart);
            thread.join().ok();
        }
        if self.is_removed_at_the_end {
            self.file.set_len(1).ok();
            fs::remove_file(&self.path).ok();
        }
        // Closing would not be enough: a forked child may share the descriptor.
        self.file.unlock().ok();
    }
}

fn time_of(file: &File) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// Gives up on a silent holder. A file system without locks lets everyone in.
fn wait_for(file: &File) -> bool {
    let (mut last_sign, mut silent_since) = (None, Instant::now());
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        let sign = time_of(file);
        if sign != last_sign {
            (last_sign, silent_since) = (sign, Instant::now());
        } else if silent_since.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(RETRY_AFTER);
    }
    true
}
