//! The list of packages that make a component.

use anyhow::{Result, bail};

pub struct Pin<'a> {
    pub sha256: &'a str,
    pub bytes: u64,
    /// Such as `linux-64/zstd-1.5.7-hb78ec9c_7.conda`.
    pub path: &'a str,
}

pub fn parse(text: &str) -> Result<Vec<Pin<'_>>> {
    text.lines()
        .filter(|line| !line.starts_with('#'))
        .map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [sha256, bytes, path] => Ok(Pin { sha256, bytes: bytes.parse()?, path }),
            _ => bail!("`{line}` is not a package pin"),
        })
        .collect()
}
