//! The runtime's check on its driver. A wrong answer stops it with `cudaErrorSoftwareValidityNotEstablished`.
//!
//! The constants and the message's fields are as ZLUDA's `dark_api` crate records them.

use hmac::{KeyInit, Mac, SimpleHmac};
use md2::Md2;

use super::private_tables::{HANDSHAKE, RUNTIME};
use crate::abi::error::Result;
use crate::abi::{Code, Out};
use crate::device::driver;

const FIRST_ANSWER: u128 = 0x8ed383aa1f4cd1e8_3341181c03cb675c;
const SECOND_ANSWER: u128 = 0x8ed383aa1f4cd1e8_1841181c03cb675c;
const KEY: u128 = 0x146addae53a9a752_aa0841360bf55a9f;

/// The last digit of `version` is the round.
pub fn answer(version: u32, unix_seconds: u64, answer: Out<[u8; 16]>) -> Result {
    answer.set(match version % 10 {
        0 => FIRST_ANSWER.to_le_bytes(),
        1 => SECOND_ANSWER.to_le_bytes(),
        _ => signature(version, unix_seconds)?,
    })
}

fn signature(version: u32, unix_seconds: u64) -> Result<[u8; 16]> {
    let mut mac = SimpleHmac::<Md2>::new_from_slice(&KEY.to_be_bytes()).map_err(|_| Code::UNKNOWN)?;
    for word in [driver::VERSION, version, std::process::id(), crate::platform::thread_id()] {
        mac.update(&word.to_le_bytes());
    }
    for word in [RUNTIME.address(), HANDSHAKE.address(), HANDSHAKE.slot(1), unix_seconds as usize] {
        mac.update(&word.to_le_bytes());
    }
    for device in &driver::get()?.devices {
        mac.update(&device.properties.uuid);
        mac.update(device.properties.pci_address.map(u32::to_le_bytes).as_flattened());
    }
    Ok(mac.finalize().into_bytes().into())
}
