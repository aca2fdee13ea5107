//! The least kind cache that the memory model allows: it keeps each line until it is invalidated.

use std::collections::HashMap;

const LINE: u64 = 128;
/// A workgroup that has read this many lines starts afresh, which bounds the memory used.
const CAPACITY: usize = 1 << 13;

struct Line {
    bytes: [u8; LINE as usize],
    /// Lines can straddle the end of an allocation.
    valid: std::ops::Range<u64>,
}

#[derive(Default)]
pub struct StaleCache {
    lines: HashMap<u64, Line>,
}

impl StaleCache {
    pub fn clear(&mut self) {
        self.lines.clear();
    }

    /// Reads through the cache. `bounds` is the allocation that holds `address`, and `fetch` reads memory.
    pub fn read(
        &mut self,
        address: u64,
        into: &mut [u8],
        bounds: std::ops::Range<u64>,
        fetch: impl Fn(u64, &mut [u8]),
    ) {
        if self.lines.len() >= CAPACITY {
            self.clear();
        }
        for (byte, address) in into.iter_mut().zip(address..) {
            let start = address / LINE * LINE;
            let line = self.lines.entry(start).or_insert(Line { bytes: [0; LINE as usize], valid: 0..0 });
            if !line.valid.contains(&address) {
                line.valid = start.max(bounds.start)..(start + LINE).min(bounds.end);
                let part = (line.valid.start - start) as usize..(line.valid.end - start) as usize;
                fetch(line.valid.start, &mut line.bytes[part]);
            }
            *byte = line.bytes[(address - start) as usize];
        }
    }

    /// A workgroup sees its own stores, and what its coherent reads have seen.
    pub fn update(&mut self, address: u64, bytes: &[u8]) {
        for (&byte, address) in bytes.iter().zip(address..) {
            if let Some(line) = self.lines.get_mut(&(address / LINE * LINE)) {
                line.bytes[(address % LINE) as usize] = byte;
            }
        }
    }
}
