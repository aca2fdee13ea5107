//! A kernel's lowered blocks, and the loop that takes a wave through them.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;

use super::waits::Waits;
use super::{Code, Mode, lower_block};
use crate::config::CONFIG;
use crate::device::address_space::Region;
use crate::machine::fault::{Cause, Fault};
use crate::machine::memory::Memory;
use crate::machine::op::Sequence;
use crate::machine::wave::{Slot, Wave};

/// A run of conditional loads can leave any subset of them outstanding. Past this many versions of one
/// block, the loads before it are taken as complete.
const MOST_VERSIONS: usize = 32;
/// A wave that has seen nothing new in this many coherent reads gives way.
const PATIENCE: u32 = 4;

/// Everything that lowering depends on.
#[derive(Clone, PartialEq)]
pub(super) struct State {
    pub offset: u32,
    pub mode: Mode,
    pub waits: Waits,
}

pub(super) enum Exit {
    Jump(u32),
    /// The targets for a zero and for any other value.
    Branch {
        test: Slot,
        targets: [u32; 2],
    },
    /// To the address in `Slot::TARGET`.
    Computed {
        from: u32,
    },
    /// Writes `Slot::TARGET` to a field of MODE.
    SetMode {
        position: u32,
        mask: u32,
    },
    Barrier,
    Sleep,
    End,
    Fault(Box<Fault>),
}

struct Block {
    ops: Sequence,
    instructions: u32,
    exit: Exit,
    /// Blocks that have followed this one: by branch direction, or by a hash of a computed address.
    successors: [AtomicPtr<Block>; 8],
    start: State,
    end: State,
}

/// Where a wave goes on. Only meaningful to the program that gave it out.
#[derive(Clone, Copy)]
pub struct Position(*const Block);

// SAFETY: blocks are immutable apart from their atomic links.
unsafe impl Send for Position {}

/// Why a wave has stopped running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It has used up its turn.
    Preempted,
    /// It sleeps, or polls memory.
    Waiting,
    Barrier,
    Ended,
    /// `Memory::fault` says why.
    Faulted,
}

pub struct Program {
    image: Arc<Region>,
    entry: State,
    pub vgprs: usize,
    first: AtomicPtr<Block>,
    /// Owns the blocks, which never move and are never removed.
    blocks: Mutex<HashMap<u32, Vec<Arc<Block>>>>,
}

impl Program {
    pub fn new(image: Arc<Region>, entry: u32, mode: Mode, vgprs: usize) -> Program {
        let entry = State { offset: entry, mode, waits: Waits::default() };
        Program { image, entry, vgprs, first: AtomicPtr::default(), blocks: Mutex::default() }
    }

    pub fn code(&self) -> Code<'_> {
        Code { bytes: self.image.bytes(), address: self.image.start, vgprs: self.vgprs }
    }

    pub fn entry_offset(&self) -> u32 {
        self.entry.offset
    }

    pub fn entry(&self) -> Position {
        Position(self.follow(&self.first, || self.entry.clone()))
    }

    #[inline(always)]
    fn follow(&self, link: &AtomicPtr<Block>, state: impl FnOnce() -> State) -> &Block {
        // SAFETY: links hold only blocks that `self.blocks` owns.
        unsafe { link.load(Ordering::Acquire).as_ref() }.unwrap_or_else(|| self.link(link, state()))
    }

    #[cold]
    fn link(&self, link: &AtomicPtr<Block>, mut start: State) -> &Block {
        let mut blocks = self.blocks.lock();
        let versions = blocks.entry(start.offset).or_default();
        if versions.len() >= MOST_VERSIONS && !versions.iter().any(|block| block.start == start) {
            start.waits = Waits::default();
        }
        let index = versions.iter().position(|block| block.start == start).unwrap_or_else(|| {
            let lowered = lower_block(&self.code(), &start);
            if let Some(mut file) = CONFIG.opcodes.as_ref() {
                let _ = file.write_all((lowered.names.join("\n") + "\n").as_bytes());
            }
            let (ops, successors) = (Sequence::new(lowered.ops), Default::default());
            let (instructions, exit, end) = (lowered.instructions, lowered.exit, lowered.end);
            versions.push(Arc::new(Block { ops, instructions, exit, successors, start, end }));
            versions.len() - 1
        });
        let block = Arc::as_ptr(&versions[index]);
        link.store(block.cast_mut(), Ordering::Release);
        // SAFETY: `self.blocks` owns the block for as long as `self` lives.
        unsafe { &*block }
    }

    #[inline(always)]
    fn successor(&self, block: &Block, link: usize, offset: u32) -> &Block {
        self.follow(&block.successors[link], || State { offset, ..block.end.clone() })
    }

    /// A successor that may differ each time.
    fn computed_successor(&self, block: &Block, offset: u32, mode: Mode) -> &Block {
        let link = &block.successors[((offset ^ mode.0).wrapping_mul(0x9e37_79b9) >> 29) as usize];
        let state = || State { offset, mode, waits: block.end.waits.clone() };
        let known = self.follow(link, state);
        if (known.start.offset, known.start.mode) == (offset, mode) { known } else { self.link(link, state()) }
    }

    /// Runs a wave for about `budget` instructions, and adds their number to `executed`.
    ///
    /// # Safety
    /// `position` must come from this program.
    pub unsafe fn run(
        &self,
        position: &mut Position,
        wave: &mut Wave,
        memory: &mut Memory,
        budget: u64,
        executed: &mut u64,
    ) -> Pause {
        // SAFETY: the caller's promise; this program owns the block.
        let mut block = unsafe { &*position.0 };
        let mut count = 0;
        let pause = loop {
            count += u64::from(block.instructions);
            if block.ops.run(wave, memory).is_err() {
                break Pause::Faulted;
            }
            block = match &block.exit {
                Exit::Branch { test, targets } => {
                    let taken = usize::from(wave.get(*test) != 0);
                    self.successor(block, taken, targets[taken])
                }
                Exit::Jump(target) => self.successor(block, 0, *target),
                Exit::End => break Pause::Ended,
                Exit::Barrier | Exit::Sleep => {
                    let pause = if matches!(block.exit, Exit::Barrier) { Pause::Barrier } else { Pause::Waiting };
                    block = self.successor(block, 0, block.end.offset);
                    break pause;
                }
                Exit::SetMode { position, mask } => {
                    let mode = block.end.mode.with_field(*mask, wave.get(Slot::TARGET) << position);
                    self.computed_successor(block, block.end.offset, mode)
                }
                Exit::Computed { from } => {
                    let address = wave.get_pair(Slot::TARGET);
                    let offset = address.wrapping_sub(self.image.start);
                    if offset >= self.image.len || !offset.is_multiple_of(4) {
                        let cause = Cause::Other(format!("jump to {address:#x}, which is no code of this code object"));
                        memory.fault = Some(Fault { cause, offset: *from, lane: None });
                        break Pause::Faulted;
                    }
                    self.computed_successor(block, offset as u32, block.end.mode)
                }
                Exit::Fault(fault) => {
                    memory.fault = Some(Fault::clone(fault));
                    break Pause::Faulted;
                }
            };
            if wave.repeated_polls >= PATIENCE {
                wave.repeated_polls = 0;
                break Pause::Waiting;
            }
            if count >= budget {
                break Pause::Preempted;
            }
        };
        (*position, *executed) = (Position(block), *executed + count);
        pause
    }
}
