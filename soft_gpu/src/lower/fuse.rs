//! Lowers the two halves of a 64-bit address addition as one micro-operation.

use super::operands::scalar_source;
use super::{Builder, slot};
use crate::isa::{self, Instruction, Location, NULL};
use crate::machine::op::Op;
use crate::ops::{ADD_BASE, Action, Control};

/// Whether `high` adds the upper words of what `low` adds, to a scalar pair, and reads none of its results
/// but the carry.
fn continues(low: &Instruction, high: &Instruction) -> bool {
    let plain = |half: &Instruction| {
        half.dpp.is_none() && !half.clamp && !matches!(half.src[1].location, Location::Scalar(_) | Location::Scc)
    };
    let (Location::Scalar(base @ ..105), carry @ Location::Scalar(..124)) =
        (low.src[0].location, low.carry_out.location)
    else {
        return false;
    };
    high.name() == "v_add_co_ci_u32"
        && plain(low)
        && plain(high)
        && high.src[0].location == Location::Scalar(base + 1)
        && high.src[0].location != carry
        && high.src[1].location != low.dst.location
        && high.src[2].location == carry
        && [carry, Location::Scalar(NULL)].contains(&high.carry_out.location)
}

impl Builder<'_> {
    /// The next instruction that is more than a hint, and its offset.
    fn peek(&self) -> Option<(Instruction, u32)> {
        let mut offset = self.next;
        loop {
            let instruction = isa::decode(self.code.bytes.get(offset as usize..)?).ok()?;
            if !matches!(instruction.definition.action, Action::Control(Control::Hint)) {
                return Some((instruction, offset));
            }
            offset += u32::from(instruction.size);
        }
    }

    /// Whether the instruction needs no further lowering. Both halves are still checked and counted.
    pub(super) fn fuse(&mut self, low: &Instruction) -> bool {
        if self.fused.take() == Some(self.offset) {
            return true;
        }
        let next = (low.name() == "v_add_co_u32").then(|| self.peek()).flatten();
        let Some((high, offset)) = next.filter(|(high, _)| continues(low, high)) else { return false };
        let sources = [scalar_source(&low.src[0]), self.fetch(&low.src[1]).into(), self.fetch(&high.src[1]).into()];
        let keeps_second = high.carry_out.location == low.carry_out.location;
        let mut op = Op::new(ADD_BASE[usize::from(keeps_second)], slot(&low.dst), &sources);
        (op.mask, op.flags) = (slot(&high.dst), slot(&low.carry_out));
        self.push(op);
        self.fused = Some(offset);
        true
    }
}
