//! Instruction forms, each tried on every pair of edge values and on random operands, all in one kernel.

use std::fmt::Debug;

use anyhow::{Result, bail};

use super::numbers::{Number, edges, random};
use super::{Buffer, Kernel, POISON, all_of, excerpt};

const SAMPLES: u32 = 4096;
const BLOCK_THREADS: u32 = 256;
/// Three operands and the result, in 64 bits each.
const RECORD_WORDS: usize = 8;

pub trait Expected: Debug + 'static {
    type Result: Number;

    fn admits(&self, result: Self::Result) -> bool;
}

/// The same bits, or any NaN for a NaN.
impl<T: Number> Expected for T {
    type Result = T;

    fn admits(&self, result: T) -> bool {
        self.raw() == result.raw() || self.is_nan() && result.is_nan()
    }
}

/// Nothing where the manual leaves the result open.
impl<T: Expected> Expected for Option<T> {
    type Result = T::Result;

    fn admits(&self, result: Self::Result) -> bool {
        self.as_ref().is_none_or(|expected| expected.admits(result))
    }
}

#[derive(Debug)]
pub struct Near {
    pub exact: f64,
    pub tolerance: f64,
}

impl Expected for Near {
    type Result = f32;

    fn admits(&self, result: f32) -> bool {
        (f64::from(result) - self.exact).abs() <= self.tolerance
    }
}

/// Says what is wrong with a sample's result.
type Judge = Box<dyn Fn(usize, u64) -> Option<String>>;

#[derive(Default)]
pub struct Sweep {
    body: String,
    records: Vec<u32>,
    forms: Vec<(String, Judge)>,
}

impl Sweep {
    /// The PTX reads `%a`, `%b` and `%c`, and writes `%d`. Their types are the closure's.
    pub fn ternary<A: Number, B: Number, C: Number, D: Expected>(
        &mut self,
        ptx: &str,
        expected: impl Fn(A, B, C) -> D + 'static,
    ) -> &mut Self {
        let (a, b, c, d, at) = (A::BITS, B::BITS, C::BITS, D::Result::BITS, 4 * self.records.len());
        self.body += &format!(
            "{{ .reg .b{a} %a; .reg .b{b} %b; .reg .b{c} %c; .reg .b{d} %d; add.u64 %x0, %mine, {at};
                ld.global.b{a} %a, [%x0]; ld.global.b{b} %b, [%x0+8]; ld.global.b{c} %c, [%x0+16];
                {ptx}
                st.global.b{d} [%x0+24], %d; }}\n"
        );
        let samples = samples::<A, B, C>();
        for (a, b, c) in &samples {
            let words = [a.raw(), b.raw(), c.raw()].into_iter().flat_map(|raw| [raw as u32, (raw >> 32) as u32]);
            self.records.extend(words.chain([POISON; 2]));
        }
        let judge = move |sample: usize, raw| {
            let ((a, b, c), result) = (samples[sample], D::Result::from_raw(raw));
            let expected = expected(a, b, c);
            (!expected.admits(result)).then(|| format!("a={a:?} b={b:?} c={c:?} gives {result:?}, not {expected:?}"))
        };
        self.forms.push((excerpt(ptx), Box::new(judge)));
        self
    }

    pub fn binary<A: Number, B: Number, D: Expected>(
        &mut self,
        instruction: &str,
        expected: impl Fn(A, B) -> D + 'static,
    ) -> &mut Self {
        self.ternary(&format!("{instruction} %d, %a, %b;"), move |a, b, _: u32| expected(a, b))
    }

    pub fn unary<A: Number, D: Expected>(
        &mut self,
        instruction: &str,
        expected: impl Fn(A) -> D + 'static,
    ) -> &mut Self {
        self.ternary(&format!("{instruction} %d, %a;"), move |a, _: u32, _: u32| expected(a))
    }

    pub fn run(&self) -> Result<()> {
        let buffer = Buffer::on_device(&self.records)?;
        let body = format!("mad.wide.u32 %mine, %id, {}, %out;\n{}", 4 * RECORD_WORDS, self.body);
        Kernel::new(&body)?.over(SAMPLES / BLOCK_THREADS, BLOCK_THREADS).launch(buffer.address, 0, 0)?;
        let records = buffer.read()?;
        all_of(self.forms.iter().zip(records.chunks(SAMPLES as usize * RECORD_WORDS)).map(
            |((name, judge), records)| {
                let results =
                    records.chunks(RECORD_WORDS).map(|record| u64::from(record[7]) << 32 | u64::from(record[6]));
                let mut wrong = results.enumerate().filter_map(|(sample, result)| judge(sample, result));
                let Some(first) = wrong.next() else { return Ok(()) };
                bail!("{name}: {} wrong results of {SAMPLES}; {first}", 1 + wrong.count())
            },
        ))
    }
}

fn samples<A: Number, B: Number, C: Number>() -> Vec<(A, B, C)> {
    let (firsts, seconds, thirds) = (edges::<A>(), edges::<B>(), edges::<C>());
    let pairs = firsts.iter().flat_map(|&a| seconds.iter().map(move |&b| (a, b)));
    // With one value fewer than the others, the third operand does not move in step with the second.
    let at_edges = pairs.zip(thirds[..thirds.len() - 1].iter().cycle()).map(|((a, b), &c)| (a, b, c));
    let at_random = (0..SAMPLES).map(|index| (random(3 * index), random(3 * index + 1), random(3 * index + 2)));
    at_edges.chain(at_random).take(SAMPLES as usize).collect()
}
