//! Why a module or a kernel was refused.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The rendered diagnostic: kernel, construct and source line.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The text is not valid PTX.
    Malformed,
    /// Valid PTX that is not translated.
    Unsupported,
    /// A symbol is undefined, or defined twice.
    Link,
    /// A fault of the translator.
    Internal,
}
