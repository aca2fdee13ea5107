//! Lists of packages, one a line: SHA-256, size and path within the repository.

use std::fmt;

use anyhow::{Result, bail};

#[derive(Debug, PartialEq, Eq)]
pub struct Pin<'a> {
    pub sha256: &'a str,
    pub bytes: u64,
    /// Such as `linux-64/zstd-1.5.7-hb78ec9c_7.conda`.
    pub path: &'a str,
}

impl<'a> Pin<'a> {
    pub fn parse(line: &'a str) -> Result<Self> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [sha256, bytes, path] => Ok(Pin { sha256, bytes: bytes.parse()?, path }),
            _ => bail!("`{line}` is not a package pin"),
        }
    }
}

impl fmt::Display for Pin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {:9} {}", self.sha256, self.bytes, self.path)
    }
}

pub fn parse(text: &str) -> Result<Vec<Pin<'_>>> {
    text.lines().filter(|line| !line.starts_with('#')).map(Pin::parse).collect()
}
