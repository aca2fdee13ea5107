//! Pieces of PTX that each leave a `%result` in every thread, run one after another in one kernel.

use anyhow::Result;

use super::{Buffer, Kernel, all_of, excerpt, expect_words, value};

/// What the kernel's prologue gives a thread, under the same names.
#[derive(Clone, Copy)]
pub struct Thread {
    pub id: u32,
    pub thread: u32,
    pub lane: u32,
    pub value: u32,
}

impl Thread {
    pub fn value_of_lane(self, lane: u32) -> u32 {
        value(self.id - self.lane + lane)
    }

    /// Within the block.
    pub fn value_of_thread(self, thread: u32) -> u32 {
        value(self.id - self.thread + thread)
    }

    /// The mask of the warp's lanes whose value passes a test.
    pub fn ballot(self, test: impl Fn(u32) -> bool) -> u32 {
        (0..32).map(|lane| u32::from(test(self.value_of_lane(lane))) << lane).sum()
    }
}

pub struct PerThread {
    blocks: u32,
    threads: u32,
    pieces: Vec<(String, Vec<u32>)>,
}

impl PerThread {
    pub fn over(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, pieces: Vec::new() }
    }

    pub fn expect(&mut self, ptx: &str, result: impl Fn(Thread) -> u32) -> &mut Self {
        let thread = |id| Thread { id, thread: id % self.threads, lane: id % self.threads % 32, value: value(id) };
        self.pieces.push((ptx.to_owned(), (0..self.blocks * self.threads).map(thread).map(result).collect()));
        self
    }

    /// The module gets the `declarations`.
    pub fn run(&self, declarations: &str) -> Result<()> {
        let count = self.blocks * self.threads;
        let piece = |((ptx, _), index): (&(String, _), u32)| {
            format!("{{\n{ptx}\n}}\nst.global.u32 [%mine+{}], %result;\n", 4 * count * index)
        };
        let body: String = self.pieces.iter().zip(0..).map(piece).collect();
        let out = Buffer::poisoned(count * self.pieces.len() as u32)?;
        Kernel::beside(declarations, &body)?.over(self.blocks, self.threads).launch(out.address, 0, 0)?;
        let results = out.read()?;
        let pairs = self.pieces.iter().zip(results.chunks(count as usize));
        all_of(pairs.map(|((ptx, expected), actual)| expect_words(&excerpt(ptx), actual, expected.iter().copied())))
    }
}
