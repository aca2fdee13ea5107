//! What host and worker say to each other: values with their length in front.
//!
//! The host sends its translator's id and [`Settings`], then [`Request`]s. Each request gets one `Result<_, Error>`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Backend;
use crate::{Build, Emit, PtxSet};

#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub backend: Backend,
    pub dump_folder: Option<OsString>,
}

#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// Absent if it is that of the last request.
    pub ptx: Option<Cow<'a, PtxSet>>,
    pub job: Cow<'a, Job>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Job {
    /// Gives a `ModuleInterface`.
    Describe,
    /// Translates but does not compile, and gives `()`.
    Check(Build),
    /// Gives a `CodeObject`.
    Compile(Build),
    /// Gives a `String`.
    Emit(Build, Emit),
}

impl fmt::Display for Job {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Describe => write!(formatter, "reading PTX"),
            Self::Check(build) | Self::Compile(build) | Self::Emit(build, _) => {
                write!(formatter, "compiling `{}` for {}", build.kernel.escape_debug(), build.target.arch)
            }
        }
    }
}

pub fn send(mut socket: &UnixStream, value: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    socket.write_all(&(bytes.len() as u64).to_le_bytes())?;
    socket.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = Vec::new();
    socket.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
