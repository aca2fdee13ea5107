//! Moves a whole wave's data between registers and memory that has already been checked.

use super::simd::variants;
use super::wave::WIDEST;
use super::{LANES, Row, lanes};

/// Copies bytes. A lane's 2, 4, 8 or 16 move in one piece, which look-back scans rely on.
///
/// # Safety
/// As for `copy_nonoverlapping`.
#[inline(always)]
pub unsafe fn copy_untorn(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match bytes {
            2 => to.copy_from_nonoverlapping(from, 2),
            4 => to.copy_from_nonoverlapping(from, 4),
            8 => to.copy_from_nonoverlapping(from, 8),
            16 => to.copy_from_nonoverlapping(from, 16),
            _ => to.copy_from_nonoverlapping(from, bytes),
        }
    }
}

/// Where the lanes' bytes are.
pub struct Span<'a> {
    pub base: *mut u8,
    pub offsets: &'a Row,
    pub mask: u32,
    /// All lanes are active, and each one's bytes follow the previous one's.
    pub dense: bool,
}

type Transfer = unsafe fn(&Span<'_>, &mut [Row; WIDEST]);

/// The lanes' bytes in memory order. Passing it through `black_box` keeps the compiler from splitting a
/// lane's access into dwords.
type Staging<const BYTES: usize> = [[u8; BYTES]; LANES];

#[inline(always)]
fn word<const BYTES: usize>(bytes: &[u8; BYTES], index: usize) -> u32 {
    let mut word = [0; 4];
    word[..BYTES.min(4)].copy_from_slice(&bytes[4 * index..][..BYTES.min(4)]);
    u32::from_le_bytes(word)
}

#[inline(always)]
unsafe fn load<S: super::simd::Simd, const BYTES: usize>(span: &Span<'_>, rows: &mut [Row; WIDEST]) {
    let at = |lane: usize| span.base.wrapping_add(span.offsets[lane] as usize);
    let mut staged: Staging<BYTES> = [[0; BYTES]; LANES];
    // SAFETY: the caller has checked the bytes of every active lane.
    unsafe {
        if span.dense {
            staged = at(0).cast::<Staging<BYTES>>().read();
        } else if span.mask == !0 {
            (0..LANES).for_each(|lane| staged[lane] = at(lane).cast::<[u8; BYTES]>().read());
        } else {
            lanes(span.mask).for_each(|lane| staged[lane] = at(lane).cast::<[u8; BYTES]>().read());
        }
    }
    let staged = std::hint::black_box(&staged);
    for (index, row) in rows.iter_mut().enumerate().take(BYTES.div_ceil(4)) {
        S::store(row, &super::row_of(|lane| word(&staged[lane], index)), span.mask);
    }
}

#[inline(always)]
unsafe fn store<const BYTES: usize>(span: &Span<'_>, rows: &[Row; WIDEST]) {
    let at = |lane: usize| span.base.wrapping_add(span.offsets[lane] as usize);
    let mut staged: Staging<BYTES> = [[0; BYTES]; LANES];
    for (lane, bytes) in staged.iter_mut().enumerate() {
        for (index, chunk) in bytes.chunks_mut(4).enumerate() {
            chunk.copy_from_slice(&rows[index][lane].to_le_bytes()[..BYTES.min(4)]);
        }
    }
    let staged = std::hint::black_box(&staged);
    // SAFETY: the caller has checked the bytes of every active lane.
    unsafe {
        if span.dense {
            at(0).cast::<Staging<BYTES>>().write(*staged);
        } else {
            lanes(span.mask).for_each(|lane| at(lane).cast::<[u8; BYTES]>().write(staged[lane]));
        }
    }
}

macro_rules! transfers {
    ($($bytes:literal),*) => {[$([
        // SAFETY: passes on the promise of `transfer`'s caller.
        variants!(S, (span: &Span<'_>, rows: &mut [Row; WIDEST]) -> () { unsafe { load::<S, $bytes>(span, rows) } }),
        // SAFETY: likewise.
        variants!(S, (span: &Span<'_>, rows: &mut [Row; WIDEST]) -> () { unsafe { store::<$bytes>(span, rows) } }),
    ]),*]};
}

static TRANSFERS: [[[Transfer; 3]; 2]; 6] = transfers!(1, 2, 4, 8, 12, 16);

/// Loads or stores `bytes` (1, 2, 4, 8, 12 or 16) for each active lane.
///
/// # Safety
/// Those bytes must be mapped, and writable for a store.
#[inline(always)]
pub unsafe fn transfer<S: super::simd::Simd>(span: &Span<'_>, rows: &mut [Row; WIDEST], bytes: u8, store: bool) {
    let size = usize::from(if bytes < 4 { bytes / 2 } else { bytes / 4 + 1 });
    // SAFETY: the caller's promise; and `S` is an extension that this CPU has.
    unsafe { TRANSFERS[size][usize::from(store)][S::LEVEL as usize](span, rows) }
}
