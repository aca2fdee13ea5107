//! Takes apart OpenPGP keys and clear-signed messages (RFC 9580, version 4), for ring to check the signatures.
//!
//! As with `gpgv`, every key that is given is trusted, so no certification, expiry or revocation is read.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::{digest, signature};

const VERSION: u8 = 4;

// The types of packets.
const SIGNATURE: u8 = 2;
const PUBLIC_KEY: u8 = 6;
const PUBLIC_SUBKEY: u8 = 14;

// The algorithms of keys, and of hashes.
const RSA: u8 = 1;
const EDDSA: u8 = 22;
const SHA256: u8 = 8;
const SHA512: u8 = 10;

const SIGNATURE_OF_TEXT: u8 = 1;
const ED25519_OID: &[u8] = &[0x2b, 6, 1, 4, 1, 0xda, 0x47, 15, 1];

pub struct Key {
    /// In upper-case hexadecimal.
    pub fingerprint: String,
    material: Material,
}

enum Material {
    Rsa(signature::RsaPublicKeyComponents<Vec<u8>>),
    Ed25519(Vec<u8>),
}

/// The RSA and Ed25519 keys and subkeys of a keyring, which is binary or armoured.
pub fn keys(keyring: &[u8]) -> Result<Vec<Key>> {
    let binary = match str::from_utf8(keyring) {
        Ok(text) => text.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1).filter_map(dearmour).flatten().collect(),
        Err(_) => keyring.to_vec(),
    };
    let packets = packets(&binary).filter(|(kind, _)| [PUBLIC_KEY, PUBLIC_SUBKEY].contains(kind));
    let keys: Vec<_> = packets.filter_map(|(_, body)| Key::parse(body)).collect();
    ensure!(!keys.is_empty(), "it holds no OpenPGP key; make it with `gpg --export`");
    Ok(keys)
}

impl Key {
    fn parse(body: &[u8]) -> Option<Self> {
        let [VERSION, _, _, _, _, algorithm, rest @ ..] = body else { return None };
        let mut fields = Fields(rest);
        let material = match *algorithm {
            RSA => Material::Rsa(signature::RsaPublicKeyComponents {
                n: fields.integer()?.to_vec(),
                e: fields.integer()?.to_vec(),
            }),
            EDDSA if fields.counted(1)? == ED25519_OID => {
                Material::Ed25519(fields.integer()?.strip_prefix(&[0x40])?.to_vec())
            }
            _ => return None,
        };
        let hashed = [&[0x99], &u16::try_from(body.len()).ok()?.to_be_bytes()[..], body].concat();
        let fingerprint = hex::encode_upper(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &hashed));
        Some(Self { fingerprint, material })
    }

    /// `None` unless this key made the signature packet `body` for `text`.
    fn verify(&self, text: &str, body: &[u8]) -> Option<()> {
        let [VERSION, SIGNATURE_OF_TEXT, algorithm, hash, rest @ ..] = body else { return None };
        let (hash, rsa_scheme) = match *hash {
            SHA256 => (&digest::SHA256, &signature::RSA_PKCS1_2048_8192_SHA256),
            SHA512 => (&digest::SHA512, &signature::RSA_PKCS1_2048_8192_SHA512),
            _ => return None,
        };
        let mut fields = Fields(rest);
        let _hashed_subpackets = fields.counted(2)?;
        let header = &body[..body.len() - fields.0.len()];
        let message = [text.as_bytes(), header, &[VERSION, 0xff], &(header.len() as u32).to_be_bytes()].concat();
        let (_unhashed_subpackets, _start_of_hash) = (fields.counted(2)?, fields.bytes(2)?);
        match (&self.material, *algorithm) {
            (Material::Rsa(key), RSA) => key.verify(rsa_scheme, &message, &fields.padded_integer(key.n.len())?).ok(),
            (Material::Ed25519(key), EDDSA) => {
                let halves = [fields.padded_integer(32)?, fields.padded_integer(32)?].concat();
                let key = signature::UnparsedPublicKey::new(&signature::ED25519, key);
                key.verify(digest::digest(hash, &message).as_ref(), &halves).ok()
            }
            _ => None,
        }
    }
}

/// A clear-signed message. Its text can be had only by naming a key that signed it.
pub struct Message {
    /// In the form that is signed: without dash escapes or blanks at the ends of lines, and with CR LF between them.
    text: String,
    signatures: Vec<u8>,
}

impl Message {
    pub fn parse(signed: &[u8]) -> Option<Self> {
        let signed = str::from_utf8(signed).ok()?.strip_prefix("-----BEGIN PGP SIGNED MESSAGE-----")?;
        let (text, signatures) = signed.split_once("\n-----BEGIN PGP SIGNATURE-----")?;
        let lines: Vec<_> = after_headers(text).map(|line| line.strip_prefix("- ").unwrap_or(line)).collect();
        Some(Self { text: lines.join("\r\n"), signatures: dearmour(signatures)? })
    }

    pub fn text_if_signed_by(&self, keys: &[Key]) -> Option<String> {
        let mut signatures = packets(&self.signatures).filter(|&(kind, _)| kind == SIGNATURE);
        signatures.find_map(|(_, body)| keys.iter().find_map(|key| key.verify(&self.text, body)))?;
        Some(self.text.clone())
    }
}

/// `block` starts at the end of a `-----BEGIN` line.
fn after_headers(block: &str) -> impl Iterator<Item = &str> {
    let lines = block.split('\n').skip(1).map(|line| line.trim_end_matches([' ', '\t', '\r']));
    lines.skip_while(|line| !line.is_empty()).skip(1)
}

fn dearmour(block: &str) -> Option<Vec<u8>> {
    STANDARD.decode(after_headers(block).take_while(|line| !line.starts_with(['=', '-'])).collect::<String>()).ok()
}

/// The type and body of each packet, up to the first that is malformed.
fn packets(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut fields = Fields(bytes);
    std::iter::from_fn(move || {
        let header = fields.bytes(1)?[0];
        match header >> 6 {
            // The legacy format, which GnuPG writes.
            0b10 if header & 3 != 3 => Some((header >> 2 & 15, fields.counted(1 << (header & 3))?)),
            0b11 => {
                let length = match fields.number(1)? {
                    short @ 0..192 => short,
                    high @ 192..224 => ((high - 192) << 8) + fields.number(1)? + 192,
                    255 => fields.number(4)?,
                    _ => return None,
                };
                Some((header & 63, fields.bytes(length)?))
            }
            _ => None,
        }
    })
}

/// What is left to read of a packet.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.bytes(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their count.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        self.number(width).and_then(|count| self.bytes(count))
    }

    /// A multiprecision integer, which follows its count of bits.
    fn integer(&mut self) -> Option<&'a [u8]> {
        self.number(2).and_then(|bits| self.bytes(bits.div_ceil(8)))
    }

    fn padded_integer(&mut self, width: usize) -> Option<Vec<u8>> {
        let digits = self.integer()?;
        Some([&vec![0; width.checked_sub(digits.len())?], digits].concat())
    }
}
