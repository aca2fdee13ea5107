//! Splits a range where one mapping ends and the next begins. HIP takes only what lies in one allocation.

use hip_backend::hip::Rows;

use crate::abi::error::Result;
use crate::memory::registry;

/// Calls `run` with the start on each side, the bytes of a row and the number of rows, for each piece.
pub fn for_each<const SIDES: usize>(
    sides: [Rows; SIDES],
    row_bytes: u64,
    rows: u64,
    mut run: impl FnMut([Rows; SIDES], u64, u64) -> Result,
) -> Result {
    let span = |side: &Rows| (rows - 1) * side.pitch + row_bytes;
    if sides.iter().all(|side| registry::piece_bytes(side.address, span(side)) == span(side)) {
        return run(sides, row_bytes, rows);
    }
    for row in 0..rows {
        let mut done = 0;
        while done < row_bytes {
            let starts = sides.map(|side| Rows { address: side.address + row * side.pitch + done, ..side });
            let bytes =
                starts.iter().fold(row_bytes - done, |bytes, start| registry::piece_bytes(start.address, bytes));
            run(starts, bytes, 1)?;
            done += bytes;
        }
    }
    Ok(())
}
