//! Instructions between the threads of one warp.

use super::rounding::NAN_32;
use super::{Form, effect, value};
use crate::error::Result;
use crate::ir::intrinsic::*;
use crate::ir::*;
use crate::lower::Site;

pub const FORMS: &[Form] = &[
    effect("shfl sync up|down|bfly|idx b32", "=T|pred, T, T, T, T", shuffle),
    effect("shfl up|down|bfly|idx b32", "=T|pred, T, T, T", shuffle).until((6, 4), 70),
    value("vote sync all|any|uni pred", "=T, T, b32", vote),
    value("vote sync ballot b32", "=T, pred, T", |s| ballot(s, members(s, 2), s.source(1))),
    value("vote all|any|uni pred", "=T, T", vote).until((6, 4), 70),
    value("vote ballot b32", "=T, pred", |s| s.ballot(s.source(1))).until((6, 4), 70),
    value("match any sync b32|b64", "=b32, T, b32", equal_members),
    effect("match all sync b32|b64", "=b32|pred, T, b32", match_all),
    value("activemask b32", "=T", |s| s.active_lanes()),
    value("redux sync add|min|max $int32", "=T, T, b32", reduce_integers),
    value("redux sync $boolean b32", "=T, T, b32", reduce_integers),
    value("redux sync min|max [abs] [NaN] f32", "=T, T, b32", reduce_floats),
    effect("elect sync", "=u32|pred!, b32", elect),
    effect("bar.warp sync", "b32", synchronize),
];

/// The member mask. The forms from before Volta have none, and concern whichever threads are running.
fn members(s: &Site, index: usize) -> Value {
    s.optional(index).unwrap_or_else(|| s.active_lanes())
}

fn ballot(b: &Builder, mask: Value, condition: Value) -> Value {
    b.collective(Collective::Ballot, I32, &[mask, condition])
}

fn shuffle(s: &Site) -> Result<()> {
    let (lane, distance, control) = (s.lane(), s.and(s.source(2), 31), s.source(3));
    let segment_mask = s.field(control, 8, 5, false);
    let first = s.and(lane, segment_mask);
    let bound = s.or(first, s.and(s.and(control, 31), s.not(segment_mask)));
    let source = match s.pick(&[("up", Binary::Sub), ("down", Binary::Add), ("bfly", Binary::Xor)]) {
        Some(op) => s.binary(op, lane, distance),
        None => s.or(first, s.and(distance, s.not(segment_mask))),
    };
    let is_in_range =
        s.compare(Comparison::Signed(if s.has("up") { Relation::Ge } else { Relation::Le }), source, bound);
    let operands = [members(s, 4), s.source(1), s.select(is_in_range, source, lane)];
    s.give_all(0, &[s.collective(Collective::Shuffle, I32, &operands), is_in_range]);
    Ok(())
}

fn vote(s: &Site) -> Value {
    let (condition, mask) = (s.source(1), members(s, 2));
    let nobody = |condition| s.eq(ballot(s, mask, condition), 0);
    if s.has("any") {
        return s.not(nobody(condition));
    }
    let all = nobody(s.not(condition));
    if s.has("all") { all } else { s.or(all, nobody(condition)) }
}

fn equal_members(s: &Site) -> Value {
    s.collective(Collective::Match, I32, &[s.source(2), s.source(1)])
}

fn match_all(s: &Site) -> Result<()> {
    let equal = equal_members(s);
    let is_everyone = s.eq(equal, ballot(s, s.source(2), s.boolean(true)));
    s.give_all(0, &[s.select(is_everyone, equal, 0), is_everyone]);
    Ok(())
}

fn reduce_integers(s: &Site) -> Value {
    use Reduction::*;
    let (min, max) = if s.data_type().is_signed() { (SMin, SMax) } else { (UMin, UMax) };
    let reduction = s.pick(&[("add", Add), ("min", min), ("max", max), ("and", And), ("or", Or)]).unwrap_or(Xor);
    s.collective(Collective::Reduce(reduction), I32, &[s.source(2), s.source(1)])
}

/// Floats are mapped to integers of the same order. A NaN becomes the integer that always wins, or that never does.
fn reduce_floats(s: &Site) -> Value {
    let (a, is_min) = (s.source(1), s.has("min"));
    let reorder = |bits| s.xor(bits, s.lshr(s.ashr(bits, 31), 1));
    let nan = if is_min == s.has("NaN") { i32::MIN } else { i32::MAX };
    let key = s.replace_if(s.is_nan(a), nan, reorder(s.bits(if s.has("abs") { s.unary(FABS, a) } else { a })));
    let best = s.collective(
        Collective::Reduce(if is_min { Reduction::SMin } else { Reduction::SMax }),
        I32,
        &[s.source(2), key],
    );
    s.replace_if(s.eq(best, nan), NAN_32, reorder(best))
}

fn elect(s: &Site) -> Result<()> {
    let leader = s.total(TRAILING_ZEROS, ballot(s, s.source(1), s.boolean(true)));
    s.give_all(0, &[leader, s.eq(leader, s.lane())]);
    Ok(())
}

fn synchronize(s: &Site) -> Result<()> {
    s.collective(Collective::SyncWarp, VOID, &[s.source(0)]);
    Ok(())
}
