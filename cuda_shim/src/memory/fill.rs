//! Setting memory to a value.

use hip_backend::hip::{Rows, Width};

use super::registry;
use crate::abi::{Code, Memset};
use crate::error::{Result, require};
use crate::stream::{Operation, Stream};

#[derive(Clone)]
pub struct Fill {
    pub description: Memset,
    width: Width,
    device_address: u64,
    is_on_host: bool,
}

impl Fill {
    pub fn new(description: Memset) -> Result<Self> {
        let Memset { address, pitch, elements, rows, .. } = description;
        let width = match description.element_bytes {
            1 => Width::One,
            2 => Width::Two,
            4 => Width::Four,
            _ => return Err(Code::INVALID_VALUE.into()),
        };
        if elements == 0 || rows == 0 {
            return Ok(Self { description, width, device_address: 0, is_on_host: false });
        }
        let row_bytes = elements.saturating_mul(width as u64);
        require(address.is_multiple_of(width as u64))?;
        require(rows == 1 || (pitch >= row_bytes && pitch.is_multiple_of(width as u64)))?;
        let place = registry::range(address, pitch.saturating_mul(rows - 1).saturating_add(row_bytes))?;
        Ok(Self {
            description,
            width,
            device_address: place.device_address(),
            is_on_host: place.allocation.host_address != 0,
        })
    }

    pub fn run(&self, stream: &Stream) -> Result {
        let Memset { pitch, value, elements, rows, .. } = self.description;
        if elements == 0 || rows == 0 {
            return Ok(());
        }
        let element_bytes = self.width as u64;
        // SAFETY: the range was checked against the registry.
        let fill = |address, elements, rows| unsafe {
            stream.queue.hip.fill(Rows { address, pitch }, value, self.width, elements, rows)
        };
        let bytes = (rows - 1) * pitch + elements * element_bytes;
        if registry::piece_bytes(self.device_address, bytes) == bytes {
            return Ok(fill(self.device_address, elements, rows)?);
        }
        for mut address in (0..rows).map(|row| self.device_address + row * pitch) {
            let end = address + elements * element_bytes;
            while address < end {
                let bytes = registry::piece_bytes(address, end - address);
                fill(address, bytes / element_bytes, 1)?;
                address += bytes;
            }
        }
        Ok(())
    }
}

fn of<T: Into<u32>>(address: u64, pitch: u64, value: T, elements: u64, rows: u64) -> Result<Fill> {
    Fill::new(Memset { address, pitch, value: value.into(), element_bytes: size_of::<T>() as u32, elements, rows })
}

pub fn start_2d<T: Into<u32>>(address: u64, pitch: u64, value: T, elements: u64, rows: u64, stream: Stream) -> Result {
    stream.submit(Operation::Fill(of(address, pitch, value, elements, rows)?))
}

/// As in CUDA, the host waits only if it could see the memory.
pub fn do_2d<T: Into<u32>>(address: u64, pitch: u64, value: T, elements: u64, rows: u64) -> Result {
    let (fill, stream) = (of(address, pitch, value, elements, rows)?, Stream::default()?);
    stream.forbid_capture()?;
    fill.run(&stream)?;
    if fill.is_on_host { stream.wait() } else { Ok(()) }
}

pub fn start<T: Into<u32>>(address: u64, value: T, elements: u64, stream: Stream) -> Result {
    start_2d(address, 0, value, elements, 1, stream)
}

pub fn do_linear<T: Into<u32>>(address: u64, value: T, elements: u64) -> Result {
    do_2d(address, 0, value, elements, 1)
}
