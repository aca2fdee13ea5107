//! Names for modules and cache entries, hashed from everything that decides their content.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub [u8; 32]);

impl Key {
    pub fn of(parts: &impl Serialize) -> Self {
        let mut hasher = blake3::Hasher::new();
        postcard::to_io(parts, &mut hasher).expect("hashing plain data cannot fail");
        Self(hasher.finalize().into())
    }

    /// Enough to tell files and diagnostics apart.
    pub fn short(&self) -> String {
        self.to_string()[..12].to_owned()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        blake3::Hash::from_bytes(self.0).fmt(formatter)
    }
}
