//! Copies and fills, and memory that the host and kernels both use.

use std::sync::atomic::Ordering;

use anyhow::Result;

use super::launches::{step, step_kernel, values};
use crate::conformance::kit::driver::{self, Copy2d, CopySide, DEFAULT_STREAM};
use crate::conformance::kit::{Buffer, POISON, Place, expect_words, value};

/// A kernel must see the same `bytes` in the buffer as the host has worked out.
fn expect_bytes(subject: &str, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
    let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    step_kernel()?.over(words.len() as u32 / 256, 256).launch(buffer.address, buffer.address, 1)?;
    expect_words(subject, &buffer.read()?, words.map(|word| step(word, 1)))
}

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Larger than the buffers through which pageable memory is staged.
pub fn large() -> Result<()> {
    let content = values(40 << 18);
    let (first, second) = (Buffer::on_device(&content)?, Buffer::poisoned(content.len() as u32)?);
    first.copy_to(&second, DEFAULT_STREAM)?;
    expect_bytes("40 MiB", &second, &bytes_of(&content))
}

pub fn unaligned_and_fills() -> Result<()> {
    let content = values(4096);
    let (from, to) = (Buffer::on_device(&content)?, Buffer::poisoned(4096)?);
    let (source, mut expected) = (bytes_of(&content), bytes_of(&[POISON; 4096]));
    for (from_offset, to_offset, count) in [(0, 1, 1), (1, 6, 3), (7, 21, 255), (3, 515, 4097), (16, 4864, 1023)] {
        driver::cuMemcpyDtoD_v2(to.address + to_offset as u64, from.address + from_offset as u64, count)?;
        expected[to_offset..][..count].copy_from_slice(&source[from_offset..][..count]);
    }
    driver::cuMemsetD8_v2(to.address + 8001, 0x5a, 1001)?;
    driver::cuMemsetD16_v2(to.address + 10002, 0x1234, 501)?;
    driver::cuMemsetD32Async(to.address + 12004, 0x0102_0304, 251, DEFAULT_STREAM)?;
    expected[8001..][..1001].fill(0x5a);
    expected[10002..][..1002].copy_from_slice(&[0x34, 0x12].repeat(501));
    expected[12004..][..1004].copy_from_slice(&[4, 3, 2, 1].repeat(251));
    expect_bytes("the copies and fills", &to, &expected)
}

pub fn rectangles() -> Result<()> {
    const HOST: u32 = 1;
    const DEVICE: u32 = 2;
    let content = values(4096);
    let (from, to) = (Buffer::on_device(&content)?, Buffer::poisoned(4096)?);
    let (source, mut expected) = (bytes_of(&content), bytes_of(&[POISON; 4096]));
    let (host, width_bytes, height) = (source.as_ptr() as usize, 101, 19);
    for (memory_type, x_bytes, y) in [(HOST, 3, 1), (DEVICE, 130, 40)] {
        let from = CopySide { x_bytes: 5, y: 2, memory_type, host, device: from.address, array: 0, pitch: 200 };
        let to = CopySide { x_bytes, y, memory_type: DEVICE, host: 0, device: to.address, array: 0, pitch: 256 };
        // SAFETY: the rectangle lies within `source`, which is only read.
        unsafe { driver::cuMemcpy2D_v2(&Copy2d { from, to, width_bytes, height }) }?;
        for row in 0..height {
            let bytes = &source[(2 + row) * 200 + 5..][..width_bytes];
            expected[(y + row) * 256 + x_bytes..][..width_bytes].copy_from_slice(bytes);
        }
    }
    expect_bytes("the rectangles", &to, &expected)
}

/// The host and a kernel take turns on the same words, so a stale cache on either side shows.
pub fn shared_with_host(place: Place) -> Result<()> {
    const WORDS: u32 = 1 << 16;
    let (shared, on_device) = (Buffer::new(place, &values(WORDS))?, Buffer::poisoned(WORDS)?);
    let kernel = step_kernel()?.over(WORDS / 256, 256);
    for _ in 0..3 {
        kernel.launch(shared.address, shared.address, 1)?;
        driver::cuCtxSynchronize()?;
        shared.on_host.iter().for_each(|word| word.store(step(word.load(Ordering::Relaxed), 2), Ordering::Relaxed));
    }
    shared.copy_to(&on_device, DEFAULT_STREAM)?;
    kernel.launch(on_device.address, on_device.address, 3)?;
    on_device.copy_to(&shared, DEFAULT_STREAM)?;
    let expected = (0..WORDS).map(|id| [1, 2, 1, 2, 1, 2, 3].into_iter().fold(value(id), step));
    expect_words("the words", &shared.read()?, expected)
}
