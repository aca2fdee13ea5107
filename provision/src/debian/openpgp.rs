//! Keyrings and clear-signed messages.
//!
//! As with `gpgv`, every key that is given is trusted, so no certification, expiry or revocation is read.

use anyhow::{Result, ensure};
use pgp::composed::{CleartextSignedMessage, Deserializable, SignedPublicKey};
use pgp::packet::{PublicKey, PublicSubkey, Signature};
use pgp::types::KeyDetails;

/// The library also accepts MD5 and SHA-1, which apt does not.
const LEAST_DIGEST_BYTES: usize = 32;

pub enum Key {
    Primary(PublicKey),
    Subkey(PublicSubkey),
}

/// The keys and subkeys of a keyring, which is binary or armoured.
pub fn keys(keyring: &[u8]) -> Result<Vec<Key>> {
    let certificates = SignedPublicKey::from_reader_many(keyring).into_iter().flat_map(|(parsed, _)| parsed);
    let mut keys = Vec::new();
    for certificate in certificates.map_while(Result::ok) {
        keys.push(Key::Primary(certificate.primary_key));
        keys.extend(certificate.public_subkeys.into_iter().map(|subkey| Key::Subkey(subkey.key)));
    }
    ensure!(!keys.is_empty(), "it holds no OpenPGP key; make it with `gpg --export`");
    Ok(keys)
}

impl Key {
    /// In upper-case hexadecimal.
    pub fn fingerprint(&self) -> String {
        match self {
            Self::Primary(key) => format!("{:X}", key.fingerprint()),
            Self::Subkey(key) => format!("{:X}", key.fingerprint()),
        }
    }

    fn has_made(&self, signature: &Signature, text: &str) -> bool {
        match self {
            Self::Primary(key) => signature.verify(key, text.as_bytes()).is_ok(),
            Self::Subkey(key) => signature.verify(key, text.as_bytes()).is_ok(),
        }
    }
}

/// A clear-signed message. Its text can be had only by naming a key that signed it.
pub struct Message(CleartextSignedMessage);

impl Message {
    pub fn parse(signed: &[u8]) -> Result<Self> {
        Ok(Self(CleartextSignedMessage::from_armor(signed)?.0))
    }

    pub fn text_if_signed_by(&self, keys: &[Key]) -> Option<String> {
        let text = self.0.signed_text();
        let is_strong = |signature: &&Signature| {
            signature.hash_alg().and_then(|hash| hash.digest_size()) >= Some(LEAST_DIGEST_BYTES)
        };
        let mut signatures = self.0.signatures().iter().filter(is_strong);
        signatures.any(|signature| keys.iter().any(|key| key.has_made(signature, &text))).then_some(text)
    }
}
