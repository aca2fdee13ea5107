//! An entry's bytes: a checksum, then the value.
//!
//! The checksum is keyed with the entry's key, which covers this format's code. So an entry that is damaged,
//! under the wrong name or of another version is a miss.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::key::Key;

pub fn encode(key: Key, value: &impl Serialize) -> postcard::Result<Vec<u8>> {
    let payload = postcard::to_stdvec(value)?;
    Ok([blake3::keyed_hash(&key.0, &payload).as_bytes(), &payload[..]].concat())
}

pub fn decode<T: DeserializeOwned>(key: Key, bytes: &[u8]) -> Option<T> {
    let (checksum, payload) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
    (blake3::keyed_hash(&key.0, payload) == *checksum).then(|| postcard::from_bytes(payload).ok())?
}
