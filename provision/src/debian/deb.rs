//! Opens a `.deb` file: an `ar` archive whose member `data.tar` holds the files.

use std::io::{BufReader, Read};

use anyhow::{Result, bail};
use lzma_rust2::XzReader;

pub fn with_files<T>(
    package: impl Read,
    work: impl FnOnce(tar::Archive<Box<dyn Read + '_>>) -> Result<T>,
) -> Result<T> {
    let mut members = ar::Archive::new(BufReader::new(package));
    while let Some(member) = members.next_entry() {
        let member = member?;
        let files: Box<dyn Read> = match member.header().identifier() {
            b"data.tar.xz" => Box::new(XzReader::new(member, true)),
            b"data.tar.zst" => Box::new(zstd::Decoder::new(member)?),
            b"data.tar" => Box::new(member),
            _ => continue,
        };
        return work(tar::Archive::new(files));
    }
    bail!("it has no data.tar, either plain or compressed with xz or zstd")
}
