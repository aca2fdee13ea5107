//! An installation is made beside its folder, and takes that folder's place only when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::download::Repository;
use crate::pins;

/// The file in an installation that lists its packages.
pub const RECORD: &str = "pinned-packages.txt";

/// The sole right to replace a folder. Dropping it removes what was not committed.
pub struct Staging {
    folder: PathBuf,
    _lock: File,
}

impl Staging {
    /// Waits for any other process that installs in `folder`, and clears what a killed one left.
    pub fn lock(folder: &Path) -> Result<Self> {
        let lock = || -> Result<Self> {
            fs::create_dir_all(folder.parent().context("the folder has no parent")?)?;
            let lock = File::create(folder.with_added_extension("lock"))?;
            lock.lock()?;
            let staging = Self { folder: folder.to_owned(), _lock: lock };
            staging.clear()?;
            ensure!(!folder.exists() || folder.join(RECORD).exists(), "the folder holds something else; move it away");
            Ok(staging)
        };
        lock().with_context(|| format!("cannot install in {}", folder.display()))
    }

    /// The folder that is to be replaced.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where the new installation is until it is committed.
    pub fn path(&self) -> PathBuf {
        self.folder.with_added_extension("partial")
    }

    fn previous(&self) -> PathBuf {
        self.folder.with_added_extension("previous")
    }

    /// Two renames serve on every file system, NFS included. `clear` undoes a first that was left without its second.
    pub fn commit(&self) -> Result<()> {
        unless_missing(fs::rename(&self.folder, self.previous()))?;
        fs::rename(self.path(), &self.folder)?;
        Ok(self.clear()?)
    }

    fn clear(&self) -> io::Result<()> {
        if !self.folder.exists() {
            unless_missing(fs::rename(self.previous(), &self.folder))?;
        }
        [self.previous(), self.path()].iter().try_for_each(|folder| unless_missing(fs::remove_dir_all(folder)))
    }

    /// Starts afresh, and gives `unpack` each package of the list once its hash is checked.
    pub(crate) fn fill(
        &self,
        title: &str,
        repository: &Repository,
        list: &str,
        unpack: impl Fn(File) -> Result<()>,
    ) -> Result<()> {
        self.clear().and_then(|()| fs::create_dir(self.path()))?;
        let pins = pins::parse(list)?;
        let total_bytes = pins.iter().map(|pin| pin.bytes).sum();
        eprintln!("Installing {title} ({} MB) in {}", total_bytes / 1_000_000, self.folder.display());
        let progress = ProgressBar::new(total_bytes)
            .with_style(ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} {wide_msg}")?);
        for pin in pins {
            progress.set_message(pin.path.to_owned());
            let mut package = tempfile::tempfile_in(self.path())?;
            repository.download(&pin, &mut package, &progress)?;
            unpack(package).with_context(|| format!("cannot unpack {}", pin.path))?;
        }
        progress.finish_and_clear();
        Ok(fs::write(self.path().join(RECORD), list)?)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.clear().ok();
    }
}

/// Whether `folder` holds a finished installation of just the packages in `list`.
pub(crate) fn holds(folder: &Path, list: &str) -> bool {
    let record = fs::read_to_string(folder.join(RECORD));
    record.is_ok_and(|record| pins::parse(&record).is_ok_and(|held| pins::parse(list).is_ok_and(|pins| pins == held)))
}

fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installation(folder: &Path, record: &str) {
        fs::create_dir(folder).and_then(|()| fs::write(folder.join(RECORD), record)).unwrap();
    }

    fn record(folder: &Path) -> String {
        fs::read_to_string(folder.join(RECORD)).unwrap()
    }

    #[test]
    fn a_folder_of_the_users_is_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let mine = folder.path().join("rocm");
        fs::create_dir(&mine).and_then(|()| fs::write(mine.join("notes.txt"), "mine")).unwrap();
        assert!(format!("{:#}", Staging::lock(&mine).err().unwrap()).contains("holds something else"));
        assert_eq!(fs::read_to_string(mine.join("notes.txt")).unwrap(), "mine");
    }

    #[test]
    fn only_a_commit_replaces_an_installation() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("rocm");
        installation(&folder, "old");
        installation(&Staging::lock(&folder).unwrap().path(), "left by a killed process");
        assert_eq!(record(&folder), "old");

        let staging = Staging::lock(&folder).unwrap();
        installation(&staging.path(), "new");
        staging.commit().unwrap();
        assert_eq!(record(&folder), "new");
        assert_eq!(home.path().read_dir().unwrap().count(), 2, "only the folder and its lock are left");
    }

    #[test]
    fn a_commit_that_was_cut_short_is_undone() {
        let home = tempfile::tempdir().unwrap();
        installation(&home.path().join("rocm.previous"), "old");
        installation(&home.path().join("rocm.partial"), "new");
        assert_eq!(record(Staging::lock(&home.path().join("rocm")).unwrap().folder()), "old");
    }
}
