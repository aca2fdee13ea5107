//! Stream memory operations: writing a value, and waiting for one.

use hip_backend::hip::Width;

use super::{Operation, Stream};
use crate::abi::constants::stream_flag;
use crate::abi::constants::value_operation::*;
use crate::abi::{Array, Code, ValueOperation};
use crate::error::{Result, require, unsupported};
use crate::memory::registry;

const MAX_BATCH: u32 = 256;

#[derive(Clone)]
pub struct Values(pub Vec<ValueOperation>);

fn width(kind: u32) -> Width {
    if matches!(kind, WAIT_VALUE_64 | WRITE_VALUE_64) { Width::Eight } else { Width::Four }
}

fn device_address(operation: &ValueOperation) -> Result<u64> {
    let bytes = width(operation.kind) as u64;
    require(operation.address.is_multiple_of(bytes))?;
    Ok(registry::range(operation.address, bytes)?.device_address())
}

impl Values {
    pub fn from_array(operations: Array<ValueOperation>, count: u32, flags: u32) -> Result<Self> {
        require(flags == 0 && count < MAX_BATCH)?;
        Self::new(operations.slice(count as usize)?)
    }

    fn new(operations: &[ValueOperation]) -> Result<Self> {
        for operation in operations {
            let highest_flags = match operation.kind {
                BARRIER => continue,
                WAIT_VALUE_32 | WAIT_VALUE_64 if operation.flags & stream_flag::WAIT_VALUE_FLUSH == 0 => {
                    stream_flag::WAIT_VALUE_NOR
                }
                WRITE_VALUE_32 | WRITE_VALUE_64 => stream_flag::WRITE_VALUE_NO_MEMORY_BARRIER,
                WAIT_VALUE_32 | WAIT_VALUE_64 | FLUSH_REMOTE_WRITES => {
                    return Err(unsupported("flushing remote writes"));
                }
                ATOMIC_REDUCTION => return Err(unsupported("an atomic reduction in a stream")),
                _ => return Err(Code::INVALID_VALUE.into()),
            };
            require(operation.flags <= highest_flags)?;
            device_address(operation)?;
        }
        Ok(Self(operations.to_vec()))
    }

    /// Each operation is ordered after the last, which is all that a barrier asks.
    pub fn run(&self, stream: &Stream) -> Result {
        for operation in self.0.iter().filter(|operation| operation.kind != BARRIER) {
            let (address, width) = (device_address(operation)?, width(operation.kind));
            // SAFETY: the address was checked against the registry.
            unsafe {
                match operation.kind {
                    WRITE_VALUE_32 | WRITE_VALUE_64 => stream.queue.hip.write_value(address, operation.value, width),
                    _ => stream.queue.hip.wait_for_value(address, operation.value, width, operation.flags),
                }
            }?;
        }
        Ok(())
    }
}

pub fn single<const KIND: u32>(stream: Stream, address: u64, value: u64, flags: u32) -> Result {
    let value = if width(KIND) == Width::Four { value & u64::from(u32::MAX) } else { value };
    stream.submit(Operation::Values(Values::new(&[ValueOperation {
        kind: KIND,
        address,
        value,
        flags,
        unused: [0; 2],
    }])?))
}

pub fn batch(stream: Stream, count: u32, operations: Array<ValueOperation>, flags: u32) -> Result {
    stream.submit(Operation::Values(Values::from_array(operations, count, flags)?))
}
