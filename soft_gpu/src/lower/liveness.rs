//! The live registers at each instruction that a kernel reaches by branches alone.

use std::collections::{BTreeMap, VecDeque};

use super::usage::{Live, Usage};
use super::{Code, parts};
use crate::isa::Instruction;
use crate::ops::{Action, Condition, Control};

/// Bounds the time that a kernel's first launch spends here. Further on, everything counts as live.
const MOST_INSTRUCTIONS: usize = 4096;

/// Where a wave goes on. An instruction that jumps elsewhere, such as a call, reads every register.
fn successors(instruction: &Instruction, offset: u32) -> impl Iterator<Item = u32> + use<> {
    let next = offset.wrapping_add(instruction.size.into());
    let target = || Some(next.wrapping_add_signed(instruction.immediate * 4));
    let both = match instruction.definition.action {
        Action::Control(Control::End | Control::SetPc) => [None, None],
        Action::Control(Control::Branch(Condition::Always)) => [target(), None],
        Action::Control(Control::Branch(_)) => [target(), Some(next)],
        _ => [Some(next), None],
    };
    both.into_iter().flatten()
}

pub struct Liveness {
    /// In ascending order.
    offsets: Vec<u32>,
    before: Vec<Live>,
}

impl Liveness {
    pub fn new(code: &Code<'_>, entry: u32) -> Liveness {
        let (mut found, mut pending) = (BTreeMap::new(), VecDeque::from([entry]));
        while let Some(offset) = pending.pop_front().filter(|_| found.len() < MOST_INSTRUCTIONS) {
            if !found.contains_key(&offset)
                && let Ok(instruction) = code.decode(offset)
            {
                pending.extend(successors(&instruction, offset));
                let usages: Vec<_> = parts(&instruction).map(Usage::of).collect();
                found.insert(offset, (instruction, usages));
            }
        }
        let (offsets, before) = (found.keys().copied().collect(), vec![Live::default(); found.len()]);
        let (mut liveness, mut changed) = (Liveness { offsets, before }, true);
        while std::mem::take(&mut changed) {
            for (index, (&offset, (instruction, usages))) in found.iter().enumerate().rev() {
                let mut live = liveness.after(instruction, offset);
                live.step_back(usages);
                changed |= std::mem::replace(&mut liveness.before[index], live) != live;
            }
        }
        liveness
    }

    pub fn before(&self, offset: u32) -> Live {
        self.offsets.binary_search(&offset).map_or(Live::ALL, |index| self.before[index])
    }

    pub fn after(&self, instruction: &Instruction, offset: u32) -> Live {
        successors(instruction, offset).fold(Live::default(), |live, next| live.or(self.before(next)))
    }
}
