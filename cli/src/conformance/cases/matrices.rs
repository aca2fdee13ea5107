//! Matrix products of small whole numbers, against the host's. The layouts are those of the PTX manual's figures.

use anyhow::{Result, bail};
use half::{bf16, f16};

use crate::conformance::kit::{Buffer, Kernel, all_of, value};

#[derive(Clone, Copy)]
struct Element {
    name: &'static str,
    bits: u32,
    encode: fn(i32) -> u32,
    /// The type of the sums.
    sum: &'static str,
}

const F16: Element =
    Element { name: "f16", bits: 16, encode: |n| f16::from_f32(n as f32).to_bits().into(), sum: "f32" };
const BF16: Element = Element { name: "bf16", encode: |n| bf16::from_f32(n as f32).to_bits().into(), ..F16 };
const TF32: Element = Element { name: "tf32", bits: 32, encode: |n| (n as f32).to_bits(), sum: "f32" };
const S8: Element = Element { name: "s8", bits: 8, encode: |n| n as u32 & 0xff, sum: "s32" };
const S4: Element = Element { name: "s4", bits: 4, encode: |n| n as u32 & 0xf, sum: "s32" };

impl Element {
    fn in_a_word(self) -> u32 {
        32 / self.bits
    }

    fn pack(self, numbers: impl Iterator<Item = i32>) -> Vec<u32> {
        let numbers: Vec<_> = numbers.map(self.encode).collect();
        let word = |numbers: &[u32]| numbers.iter().zip(0..).map(|(number, index)| number << (index * self.bits)).sum();
        numbers.chunks(self.in_a_word() as usize).map(word).collect()
    }

    /// Runs a kernel on one warp. PTX leaves the last bits of a float sum open; a misplaced factor costs at least 1.
    fn judge(self, subject: &str, body: &str, input: &[u32], n: u32, expected: Vec<i32>) -> Result<()> {
        let (input, out) = (Buffer::on_device(input)?, Buffer::poisoned(expected.len() as u32)?);
        Kernel::new(body)?.over(1, 32).launch(out.address, input.address, n)?;
        for (index, (word, expected)) in out.read()?.into_iter().zip(expected).enumerate() {
            let sum = if self.sum == "f32" { f32::from_bits(word) } else { word as i32 as f32 };
            if sum.is_nan() || (sum - expected as f32).abs() > 0.01 {
                bail!("{subject} of {}: result {index} is {sum}, not {expected}", self.name);
            }
        }
        Ok(())
    }
}

fn a(row: u32, k: u32) -> i32 {
    (value(value(1000 * row + k)) % 15) as i32 - 7
}

fn b(k: u32, column: u32) -> i32 {
    a(100 + column, k)
}

fn product(row: u32, column: u32, depth: u32) -> i32 {
    (0..depth).map(|k| a(row, k) * b(k, column)).sum()
}

fn grid(outer: u32, inner: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..outer).flat_map(move |first| (0..inner).map(move |second| (first, second)))
}

/// `{%r8, %r9}` and the like.
fn registers(first: u32, count: u32) -> String {
    format!("{{{}}}", (first..first + count).map(|index| format!("%r{index}")).collect::<Vec<_>>().join(", "))
}

/// What lanes hold of a product with 16 rows: four sums for each 8 columns.
fn sums_by_lane(columns: u32, depth: u32) -> Vec<i32> {
    let sum = |(lane, index): (u32, u32)| {
        product(lane / 4 + index / 2 % 2 * 8, index / 4 * 8 + lane % 4 * 2 + index % 2, depth)
    };
    grid(32, columns / 2).map(sum).collect()
}

fn zeroed_sums() -> String {
    (0..8).map(|index| format!("mov.b32 %r{index}, 0;")).collect()
}

/// The host lays out the fragments, and the sums are carried through three rounds of a loop.
pub fn mma() -> Result<()> {
    const ROUNDS: u32 = 3;
    all_of([F16, BF16, TF32, S8, S4].map(|element| {
        let (Element { name, sum, .. }, packed) = (element, element.in_a_word());
        let depth = 8 * packed;
        // A lane has four words of A, two of B and two that are not used.
        let number = |(round, lane): (u32, u32), (word, index): (u32, u32)| {
            let k = |half: u32| round * depth + half * depth / 2 + lane % 4 * packed + index;
            if word < 4 { a(lane / 4 + word % 2 * 8, k(word / 2)) } else { b(k(word % 2), lane / 4) }
        };
        let input =
            element.pack(grid(ROUNDS, 32).flat_map(|lane| grid(8, packed).map(move |place| number(lane, place))));
        let (sums, a, b) = (registers(0, 4), registers(8, 4), registers(12, 2));
        let body = format!(
            "{} mad.wide.u32 %x0, %lane, 32, %in;
         again:
             ld.global.v4.b32 {a}, [%x0]; ld.global.v2.b32 {b}, [%x0+16];
             mma.sync.aligned.m16n8k{depth}.row.col.{sum}.{name}.{name}.{sum} {sums}, {a}, {b}, {sums};
             add.u64 %x0, %x0, 1024; sub.u32 %n, %n, 1; setp.ne.u32 %p0, %n, 0; @%p0 bra again;
             mad.wide.u32 %x0, %lane, 16, %out; st.global.v4.b32 [%x0], {sums};",
            zeroed_sums()
        );
        element.judge("`mma.sync`", &body, &input, ROUNDS, sums_by_lane(8, ROUNDS * depth))
    }))
}

/// A is 16 by 64 and stored by rows. B is stored by rows or by columns.
pub fn wmma() -> Result<()> {
    let variants = [(F16, 8, "row"), (F16, 8, "col"), (BF16, 4, "col"), (S8, 2, "row")];
    all_of(variants.map(|(element, fragment_words, layout)| {
        let Element { name, sum, bits, .. } = element;
        let is_by_rows = layout == "row";
        let of_b = grid(16, 64).map(|(outer, inner)| match 64 * outer + inner {
            index if is_by_rows => b(index / 16, index % 16),
            _ => b(inner, outer),
        });
        let input = element.pack(grid(16, 64).map(|(row, k)| a(row, k)).chain(of_b));
        let (b_stride, b_step) = if is_by_rows { (16, 32 * bits) } else { (64, 2 * bits) };
        let (sums, a, b) = (registers(0, 8), registers(8, fragment_words), registers(16, fragment_words));
        let types = if name == "f16" { "f32.f32".to_owned() } else { format!("{sum}.{name}.{name}.{sum}") };
        let body = format!(
            "{} mov.u64 %x0, %in; add.u64 %x1, %in, {};
         again:
             wmma.load.a.sync.aligned.row.m16n16k16.global.{name} {a}, [%x0], 64;
             wmma.load.b.sync.aligned.{layout}.m16n16k16.global.{name} {b}, [%x1], {b_stride};
             wmma.mma.sync.aligned.row.{layout}.m16n16k16.{types} {sums}, {a}, {b}, {sums};
             add.u64 %x0, %x0, {}; add.u64 %x1, %x1, {b_step};
             sub.u32 %n, %n, 1; setp.ne.u32 %p0, %n, 0; @%p0 bra again;
             wmma.store.d.sync.aligned.row.m16n16k16.global.{sum} [%out], {sums}, 16;",
            zeroed_sums(),
            128 * bits,
            2 * bits,
        );
        let expected = grid(16, 16).map(|(row, column)| product(row, column, 64)).collect();
        element.judge(&format!("`wmma` with B as `.{layout}`"), &body, &input, 4, expected)
    }))
}

/// Two 16 by 16 factors go through shared memory, as in tuned kernels.
pub fn ldmatrix() -> Result<()> {
    let input = F16.pack(grid(16, 16).map(|(row, k)| a(row, k)).chain(grid(16, 16).map(|(k, column)| b(k, column))));
    let (left, right, a, b) = (registers(0, 4), registers(4, 4), registers(8, 4), registers(12, 4));
    let mma = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";
    let body = format!(
        ".shared .align 16 .b8 tiles[1024];
         {} mov.u32 %r20, tiles; mad.lo.u32 %r21, %lane, 16, %r20; mad.wide.u32 %x0, %lane, 16, %in;
         ld.global.v4.b32 {a}, [%x0]; st.shared.v4.b32 [%r21], {a};
         ld.global.v4.b32 {b}, [%x0+512]; st.shared.v4.b32 [%r21+512], {b}; bar.sync 0;
         and.b32 %r21, %lane, 15; and.b32 %r22, %lane, 16; mad.lo.u32 %r21, %r21, 32, %r22; add.u32 %r21, %r21, %r20;
         ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a}, [%r21];
         ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {b}, [%r21+512];
         {mma} {left}, {a}, {{%r12, %r13}}, {left};
         {mma} {right}, {a}, {{%r14, %r15}}, {right};
         mad.wide.u32 %x0, %lane, 32, %out; st.global.v4.b32 [%x0], {left}; st.global.v4.b32 [%x0+16], {right};",
        zeroed_sums()
    );
    F16.judge("`ldmatrix` and `mma.sync`", &body, &input, 0, sums_by_lane(16, 16))
}
