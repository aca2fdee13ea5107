//! Takes a few waves through a program together.
//!
//! Waves at the same block run as one batch. When a branch parts them, those at the lowest address go
//! first, so that they catch up with the others where the paths join.

use std::mem::MaybeUninit;

use super::program::{Block, Exit, Program};
use crate::machine::fault::{Cause, Fault, Stop};
use crate::machine::lanes;
use crate::machine::memory::Memory;
use crate::machine::wave::{Slot, Wave};

pub const LARGEST_BATCH: usize = 8;
/// Instructions that a wave runs before the others get a turn.
const TURN: u32 = 8192;
/// A wave that has seen nothing new in this many coherent reads gives way.
const PATIENCE: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ready,
    /// It sleeps, or polls memory.
    Waiting,
    AtBarrier,
    Ended,
}

pub struct Runner {
    pub wave: Box<Wave>,
    pub status: Status,
    block: *const Block,
}

// SAFETY: blocks are immutable apart from their atomic links.
unsafe impl Send for Runner {}

impl Runner {
    /// Puts each wave at the start of the program.
    #[inline(always)]
    pub fn at_entry(waves: impl Iterator<Item = Box<Wave>>, program: &Program) -> impl Iterator<Item = Runner> {
        let block: *const Block = program.entry();
        waves.map(move |wave| Runner { wave, status: Status::Ready, block })
    }
}

/// The waves of a batch, and where each is to go on.
struct Batch<'a, 'w> {
    program: &'a Program,
    waves: &'w mut [&'w mut Wave],
    next: [&'a Block; LARGEST_BATCH],
    /// Instructions that each has run.
    count: u32,
    /// No other wave of the workgroup is alive, so barriers need no waiting.
    is_whole_group: bool,
}

impl<'a> Batch<'a, '_> {
    fn go_to(&mut self, block: &'a Block, status: Status) -> Result<Status, Stop> {
        self.next = [block; LARGEST_BATCH];
        Ok(status)
    }

    /// Runs until the waves part, pause, use up their turn, or reach the offset `join`.
    #[inline(always)]
    fn run(&mut self, mut block: &'a Block, join: u32, memory: &mut Memory) -> Result<Status, Stop> {
        let program = self.program;
        loop {
            self.count += block.instructions;
            block.ops.run(self.waves, memory)?;
            block = match &block.exit {
                Exit::Branch { test, targets } => {
                    let taken =
                        self.waves.iter().rev().fold(0, |all, wave| all << 1 | usize::from(wave.get(*test) != 0));
                    if taken != 0 && taken + 1 != 1 << self.waves.len() {
                        let both = [0, 1].map(|way| program.successor(block, way, targets[way]));
                        self.next = std::array::from_fn(|index| both[taken >> index & 1]);
                        return Ok(Status::Ready);
                    }
                    program.successor(block, taken & 1, targets[taken & 1])
                }
                Exit::Jump(target) => program.successor(block, 0, *target),
                Exit::End => return Ok(Status::Ended),
                Exit::Barrier if self.is_whole_group => program.successor(block, 0, block.end.offset),
                Exit::Barrier => return self.go_to(program.successor(block, 0, block.end.offset), Status::AtBarrier),
                Exit::Sleep => return self.go_to(program.successor(block, 0, block.end.offset), Status::Waiting),
                Exit::SetMode { .. } | Exit::Computed { .. } | Exit::Fault { .. } => {
                    for (wave, next) in self.waves.iter().zip(&mut self.next) {
                        *next = unusual_exit(program, block, wave, memory)?;
                    }
                    return Ok(Status::Ready);
                }
            };
            if block.start.offset >= join || self.count >= TURN || memory.polled {
                return self.go_to(block, Status::Ready);
            }
        }
    }
}

fn unusual_exit<'a>(program: &'a Program, block: &Block, wave: &Wave, memory: &mut Memory) -> Result<&'a Block, Stop> {
    let (target, code) = (wave.get_pair(Slot::TARGET), program.code());
    let offset = target.wrapping_sub(code.address);
    let (cause, at) = match block.exit {
        Exit::SetMode { position, mask } => {
            let mode = block.end.mode.with_field(mask, (target as u32) << position);
            return Ok(program.computed_successor(block, block.end.offset, mode));
        }
        Exit::Fault { ref cause, offset } => (Cause::clone(cause), offset),
        Exit::Computed { from } if offset >= code.bytes.len() as u64 || !offset.is_multiple_of(4) => {
            (Cause::Other(format!("jump to {target:#x}, which is no code of this code object")), from)
        }
        _ => return Ok(program.computed_successor(block, offset as u32, block.end.mode)),
    };
    memory.fault = Some(Fault::new(wave, None, at, cause));
    Err(Stop)
}

/// Gives each of up to `LARGEST_BATCH` waves a turn, unless it is at a barrier, and adds the instructions
/// that they run to `executed`. The whole workgroup has `alive` waves that have not ended.
///
/// # Safety
/// The runners must have been made for this program.
pub unsafe fn run(
    program: &Program,
    runners: &mut [Runner],
    alive: usize,
    memory: &mut Memory,
    executed: &mut u64,
) -> Result<(), Stop> {
    // SAFETY: the caller's promise; the program owns its blocks.
    let block_of = |runner: &Runner| unsafe { &*runner.block };
    let awake = |(index, runner): (usize, &Runner)| u32::from(runner.status != Status::AtBarrier) << index;
    let (mut due, mut used) = (runners.iter().enumerate().map(awake).sum::<u32>(), [0; LARGEST_BATCH]);
    while let Some(block) = lanes(due).map(|index| block_of(&runners[index])).min_by_key(|block| block.start.offset) {
        let (mut waves, mut members, mut len, mut join) =
            ([const { MaybeUninit::uninit() }; LARGEST_BATCH], 0, 0, u32::MAX);
        for (index, runner) in runners.iter_mut().enumerate().filter(|(index, _)| due >> index & 1 == 1) {
            if std::ptr::eq(runner.block, block) {
                waves[len].write(&mut *runner.wave);
                (members, len) = (members | 1 << index, len + 1);
            } else {
                join = join.min(block_of(runner).start.offset);
            }
        }
        // SAFETY: the first `len` have just been written.
        let waves = unsafe { waves[..len].assume_init_mut() };
        let mut batch = Batch { program, waves, next: [block; LARGEST_BATCH], count: 0, is_whole_group: len == alive };
        let status = batch.run(block, join, memory);
        let (next, count) = (batch.next, batch.count);
        (*executed, memory.polled) = (*executed + u64::from(count) * len as u64, false);
        let status = status?;
        for (index, block) in lanes(members).zip(next) {
            let runner = &mut runners[index];
            (runner.block, runner.status, used[index]) = (block, status, used[index] + count);
            if status == Status::Ready && runner.wave.repeated_polls >= PATIENCE {
                (runner.status, runner.wave.repeated_polls) = (Status::Waiting, 0);
            }
            if runner.status != Status::Ready || used[index] >= TURN {
                due &= !(1 << index);
            }
        }
    }
    Ok(())
}
