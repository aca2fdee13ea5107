//! The barriers of a block and of a cluster.

use super::{Form, effect};
use crate::error::Result;
use crate::ir::*;
use crate::lower::Site;

pub const FORMS: &[Form] = &[
    effect("bar.[cta] sync", "u32, u32?", |s| meet(s, Collective::Barrier)),
    effect("barrier.[cta] sync [aligned]", "u32, u32?", |s| meet(s, Collective::Barrier)),
    effect("bar.[cta] arrive", "u32, u32", |s| meet(s, Collective::BarrierArrive)),
    effect("barrier.[cta] arrive [aligned]", "u32, u32", |s| meet(s, Collective::BarrierArrive)),
    effect("bar.[cta] red popc u32", "=T, u32, u32?, pred", reduce),
    effect("barrier.[cta] red popc [aligned] u32", "=T, u32, u32?, pred", reduce),
    effect("bar.[cta] red and|or pred", "=T, u32, u32?, pred", reduce),
    effect("barrier.[cta] red and|or [aligned] pred", "=T, u32, u32?, pred", reduce),
    effect("barrier cluster arrive [release|relaxed] [aligned]", "", |s| cluster(s, Collective::ClusterArrive)),
    effect("barrier cluster wait [acquire] [aligned]", "", |s| cluster(s, Collective::ClusterWait)),
];

/// Before Volta, a warp's threads must all be at this one instruction. Then no lane need wait for another, which an
/// empty mask says.
fn mask(s: &Site) -> Value {
    // It makes the same promise, but NVIDIA's later GPUs do not depend on it, and programs break it.
    s.ignore(&["aligned"]);
    s.word(if s.header().architecture < 70 { 0 } else { -1 })
}

/// The mask, the barrier's number and its thread count. The number is operand `first`.
fn operands(s: &Site, first: usize) -> Result<Vec<Value>> {
    // It is the default.
    s.ignore(&["cta"]);
    let (number, threads) = (s.source(first), s.optional(first + 1).unwrap_or(s.word(0)));
    if s.is_literal(first) && s.as_constant(number) > Some(15) {
        return Err(s.malformed("a barrier's number is at most 15"));
    }
    if s.is_literal(first + 1) && s.as_constant(threads).is_some_and(|threads| threads % u64::from(WARP_SIZE) != 0) {
        return Err(s.malformed("a barrier's thread count is a multiple of 32"));
    }
    Ok(vec![mask(s), number, threads])
}

fn meet(s: &Site, collective: Collective) -> Result<()> {
    s.collective(collective, VOID, &operands(s, 0)?);
    Ok(())
}

fn reduce(s: &Site) -> Result<()> {
    let mut operands = operands(s, 1)?;
    // All hold if none fails.
    operands.push(s.xor(s.source(3), u32::from(s.has("and"))));
    let count = s.collective(Collective::BarrierCount, I32, &operands);
    s.give(0, if s.has("popc") { count } else { s.xor(s.ne(count, 0), u32::from(s.has("and"))) });
    Ok(())
}

fn cluster(s: &Site, collective: Collective) -> Result<()> {
    // An arrival always releases and a wait always acquires, which is at least what any order asks.
    s.ignore(&["release", "acquire"]);
    s.collective(collective, VOID, &[mask(s)]);
    Ok(())
}
