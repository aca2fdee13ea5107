//! Every thread applies every atomic operation to one word each. PCIe has few of them, so host memory takes other code.

use anyhow::Result;
use half::f16;

use crate::conformance::kit::{Buffer, Kernel, Place, all_of, expect_words, value};

const THREADS: u32 = 512;

/// The operation, its operand, the first value of its 64-bit slot, and one thread's effect on that.
/// No result depends on the order of the threads.
type Operation = (&'static str, &'static str, u64, fn(u64, u32) -> u64);

/// `%x1`.
fn wide(id: u32) -> u64 {
    u64::from(value(id)) << 32 | u64::from(id)
}

const OPERATIONS: [Operation; 16] = [
    ("add.u32", "%value", 5, |old, id| (old as u32).wrapping_add(value(id)).into()),
    ("add.u64", "%x1", 5, |old, id| old.wrapping_add(wide(id))),
    ("xor.b32", "%value", 5, |old, id| old ^ u64::from(value(id))),
    ("xor.b64", "%x1", 5, |old, id| old ^ wide(id)),
    ("or.b32", "%id", 0x10000, |old, id| old | u64::from(id)),
    ("and.b32", "%r1", 0xffff_ffff, |old, id| old & u64::from(!id)),
    ("min.u32", "%value", 0xffff_ffff, |old, id| old.min(value(id).into())),
    ("max.s32", "%value", 0, |old, id| u64::from((old as i32).max(value(id) as i32) as u32)),
    ("min.s64", "%x1", 0, |old, id| (old as i64).min(wide(id) as i64) as u64),
    ("max.u64", "%x1", 0, |old, id| old.max(wide(id))),
    ("inc.u32", "99", 0, |old, _| (old + 1) % 100),
    ("dec.u32", "99", 0, |old, _| (old + 99) % 100),
    ("add.f32", "%r2", 0, |old, id| (f32::from_bits(old as u32) + id as f32).to_bits().into()),
    ("add.f64", "%x2", 0, |old, id| (f64::from_bits(old) + f64::from(value(id))).to_bits()),
    ("add.noftz.f16", "%h0", 0, |old, _| (f16::from_bits(old as u16) + f16::ONE).to_bits().into()),
    ("add.noftz.f16x2", "%r3", 0, |old, _| u64::from((f16::from_bits(old as u16) + f16::ONE).to_bits()) * 0x10001),
];

/// The slots, then a counter of tickets, a counter for compare-and-swap, a word to exchange and the sum of what it held.
const SLOT_WORDS: usize = 2 * OPERATIONS.len() + 4;

fn first_words() -> Vec<u32> {
    OPERATIONS.iter().flat_map(|&(_, _, first, _)| [first as u32, (first >> 32) as u32]).chain([0; 4]).collect()
}

/// Works on the slots at `%x0`, and stores each thread's ticket.
fn body(space: &str) -> String {
    let mut body = "
        mov.b64 %x1, {%id, %value}; not.b32 %r1, %id; cvt.rn.f32.u32 %r2, %id; cvt.rn.f64.u32 %x2, %value;
        mov.b16 %h0, 0x3c00; mov.b32 %r3, {%h0, %h0};\n"
        .to_owned();
    for (index, (operation, operand, ..)) in OPERATIONS.iter().enumerate() {
        let result = if operation.ends_with("64") {
            "%x3"
        } else if operation.ends_with("16") {
            "%h1"
        } else {
            "%r4"
        };
        body += &format!("atom{space}.{operation} {result}, [%x0+{}], {operand};\n", 8 * index);
    }
    body + &format!(
        "add.u64 %x3, %x0, {};
         atom{space}.add.u32 %result, [%x3], 1; st.global.u32 [%mine], %result;
         mov.u32 %r5, 0;
     retry:
         add.u32 %r6, %r5, 3; atom{space}.cas.b32 %r6, [%x3+4], %r5, %r6;
         setp.ne.u32 %p0, %r6, %r5; mov.u32 %r5, %r6; @%p0 bra retry;
         atom{space}.exch.b32 %r5, [%x3+8], %id; red{space}.add.u32 [%x3+12], %r5;\n",
        8 * OPERATIONS.len()
    )
}

fn judge(kernel: Kernel, place: Place) -> Result<()> {
    let (slots, tickets) = (Buffer::new(place, &first_words())?, Buffer::poisoned(THREADS)?);
    kernel.launch(tickets.address, slots.address, 0)?;
    let (slots, mut tickets) = (slots.read()?, tickets.read()?);
    tickets.sort_unstable();
    let results = OPERATIONS.iter().zip(slots.chunks(2)).map(|(&(operation, _, first, apply), slot)| {
        let last = (0..THREADS).fold(first, apply);
        expect_words(&format!("`atom.{operation}`"), slot, [last as u32, (last >> 32) as u32])
    });
    let rest = &slots[2 * OPERATIONS.len()..];
    all_of(results.chain([
        expect_words("the values that `atom.add` returned", &tickets, 0..THREADS),
        expect_words("`atom.cas`", &[rest[1]], [3 * THREADS]),
        expect_words("`atom.exch`", &[rest[2].wrapping_add(rest[3])], [(0..THREADS).sum()]),
    ]))
}

pub fn in_global(place: Place) -> Result<()> {
    judge(Kernel::new(&format!("cvta.to.global.u64 %x0, %in;\n{}", body(".global")))?.over(THREADS / 64, 64), place)
}

pub fn in_shared() -> Result<()> {
    let body = format!(
        ".shared .align 8 .u32 slots[{SLOT_WORDS}];
         mov.u64 %x0, slots; mad.wide.u32 %x4, %id, 4, %x0; mad.wide.u32 %x5, %id, 4, %in;
         setp.lt.u32 %p1, %id, {SLOT_WORDS}; @%p1 ld.global.u32 %r0, [%x5]; @%p1 st.shared.u32 [%x4], %r0; bar.sync 0;
         {}
         bar.sync 0; @%p1 ld.shared.u32 %r0, [%x4]; @%p1 st.global.u32 [%x5], %r0;",
        body(".shared")
    );
    judge(Kernel::new(&body)?.over(1, THREADS), Place::Device)
}
