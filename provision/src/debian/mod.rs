//! Libraries from Debian's archive, for any Linux with glibc.
//!
//! Debian deletes a file when a newer version comes, so nothing here can be pinned. Packages are found by name in the
//! archive's index, and trust follows apt's chain: a key signs `InRelease`, which has the hash of `Packages`, which has
//! the hash of each package.

mod apt;
mod archive;
mod backport;
mod deb;
mod index;
mod openpgp;
mod resolve;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use archive::{Archive, MIRROR_VARIABLE, Trust};

use crate::{Staging, private_names, staging};

/// A package moves through the suites from `experimental` to `stable`, and a newer one may push it out of any. These are
/// searched in turn. `experimental` is incomplete, and lends only what `sid` lacks.
const SUITES: [&[&str]; 4] = [&["sid"], &["sid", "experimental"], &["testing"], &["stable"]];

/// The folder of a package's libraries. An installation has a link `lib` to it.
const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// Packages with all that they depend on, ready to be installed.
pub struct Selection<'a> {
    archive: &'a Archive,
    /// Of the first package that was asked for, without Debian's revision.
    pub version: String,
    record: String,
}

impl Archive {
    /// `wanted` is written as a `Depends` field is, such as `libone (>= 2.1), libtwo`.
    pub fn select(&self, wanted: &str) -> Result<Selection<'_>> {
        let (mut indexes, mut lacks) = (BTreeMap::new(), Vec::new());
        for suites in SUITES {
            for &suite in suites {
                if !indexes.contains_key(suite) {
                    indexes.insert(suite, self.index(suite).with_context(|| format!("cannot use Debian's {suite}"))?);
                }
            }
            let Some(searched) = suites.iter().map(|suite| indexes[suite].as_ref()).collect::<Option<Vec<_>>>() else {
                lacks.push(format!("{}: not on this mirror", suites.join(" with ")));
                continue;
            };
            match resolve::resolve(&searched, wanted) {
                Ok(packages) => {
                    let mut record = String::from("# SHA-256, bytes and path of each Debian package.\n");
                    record.extend(searched.iter().map(|index| format!("# Signed index: {}\n", index.title)));
                    for package in &packages {
                        record += &format!("{}\n", package.pin()?);
                    }
                    let version = packages.first().context("no package was asked for")?.upstream_version().to_owned();
                    return Ok(Selection { archive: self, version, record });
                }
                Err(lack) => lacks.push(format!("{}: {lack}", suites.join(" with "))),
            }
        }
        bail!("no suite has the packages\n  {}", lacks.join("\n  "))
    }
}

impl Selection<'_> {
    pub fn is_installed(&self, folder: &Path) -> bool {
        staging::holds(folder, &self.record)
    }

    /// Unpacks the packages, and makes their libraries load from `lib` on this machine.
    pub fn stage(&self, name: &str, staging: &Staging) -> Result<()> {
        let (root, title) = (staging.path(), format!("{name} {} from Debian", self.version));
        let unpack = |package| deb::with_files(package, |mut files| Ok(files.unpack(&root)?));
        staging.fill(&title, &self.archive.repository, &self.record, unpack)?;
        let libraries = root.join("lib");
        fs::create_dir_all(root.join(LIBRARIES)).and_then(|()| symlink(LIBRARIES, &libraries))?;
        private_names::make_private(&libraries)?;
        backport::backport_all(&libraries)?;
        link_plain_names(&libraries)
    }
}

/// Adds `libone.so` beside `libone.so.2`, as a `-dev` package would. Some libraries open others by that name.
fn link_plain_names(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()? {
        let name = entry.file_name();
        let soname = name.to_str().and_then(|name| name.rsplit_once('.')).filter(|(plain, _)| plain.ends_with(".so"));
        if let Some(link) = soname.map(|(plain, _)| folder.join(plain)).filter(|link| link.symlink_metadata().is_err())
        {
            symlink(&name, link)?;
        }
    }
    Ok(())
}
