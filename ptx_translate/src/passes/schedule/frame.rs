//! What a lane keeps from one turn to the next.
//!
//! LLVM cannot see that a lane goes on where it stopped, so it would keep each segment's values alive in all others.
//! Values that are never needed at the same head therefore share a variable, which is called a place.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;
use crate::passes::ssa::Accesses;

const MOST_TRANSPARENT_STARTS: usize = 64;

/// Which of a function's own variables each block writes, and which are live at its start.
pub struct Liveness {
    written: Arena<Block, Vec<Variable>>,
    live: FxHashMap<Block, Vec<Variable>>,
}

impl Liveness {
    /// Knows the variables from number `first` on that are written in `writers`, and the liveness at `points`.
    pub fn new(function: &Function, first: usize, writers: &FxHashSet<Block>, points: &FxHashSet<Block>) -> Self {
        let cfg = Cfg::new(function);
        let mut accesses = Accesses::new(function, &cfg);
        let mut this = Self { written: function.blocks.table(Vec::new()), live: FxHashMap::default() };
        for variable in function.variables.handles().skip(first) {
            if accesses.writers[variable].iter().any(|writer| writers.contains(writer)) {
                accesses.writers[variable].iter().for_each(|&writer| this.written[writer].push(variable));
                for point in accesses.live_blocks(&cfg, variable).into_iter().filter(|block| points.contains(block)) {
                    this.live.entry(point).or_default().push(variable);
                }
            }
        }
        this
    }

    pub fn written_in(&self, blocks: impl IntoIterator<Item = Block>) -> BTreeSet<Variable> {
        blocks.into_iter().flat_map(|block| self.written[block].iter().copied()).collect()
    }

    pub fn live_at(&self, point: Block) -> impl Iterator<Item = Variable> {
        self.live.get(&point).into_iter().flatten().copied()
    }
}

pub struct Frame<'a> {
    liveness: &'a Liveness,
    place_of: FxHashMap<Variable, Variable>,
    pub places: Vec<Variable>,
    is_long: bool,
}

impl<'a> Frame<'a> {
    /// Places the variables that are `changing` between turns, by a linear scan over the blocks where turns start.
    pub fn new(b: &Builder, liveness: &'a Liveness, starts: &[Block], changing: &BTreeSet<Variable>) -> Self {
        let mut spans: BTreeMap<Variable, (usize, usize)> = BTreeMap::new();
        for (index, &start) in starts.iter().enumerate() {
            for variable in liveness.live_at(start).filter(|variable| changing.contains(variable)) {
                spans.entry(variable).or_insert((index, index)).1 = index;
            }
        }
        let mut spans = Vec::from_iter(spans);
        spans.sort_by_key(|&(_, (first, _))| first);

        let is_long = starts.len() > MOST_TRANSPARENT_STARTS;
        let mut frame = Self { liveness, place_of: FxHashMap::default(), places: Vec::new(), is_long };
        // Each place, after the last start at which it is taken.
        let mut by_type: FxHashMap<Type, BTreeSet<(usize, Variable)>> = FxHashMap::default();
        for (variable, (first, last)) in spans {
            let ty = Some(b.variable_type(variable)).filter(|&ty| ty != BOOL).unwrap_or(I32);
            let taken = by_type.entry(ty).or_default();
            let free = taken.first().copied().filter(|&(until, _)| until < first).and_then(|free| taken.take(&free));
            let place = free.map_or_else(|| b.new_variable(ty), |(_, place)| place);
            frame.places.extend(free.is_none().then_some(place));
            taken.insert((last, place));
            frame.place_of.insert(variable, place);
        }
        frame
    }

    fn needed_at(&self, start: Block) -> impl Iterator<Item = (Variable, Variable)> {
        self.liveness.live_at(start).filter_map(|variable| Some((variable, *self.place_of.get(&variable)?)))
    }

    /// For a lane that will go on at `start`. What has not changed in this turn is still in its place.
    pub fn save(&self, b: &Builder, start: Block, has_changed: impl Fn(Variable) -> bool) {
        for (variable, place) in self.needed_at(start).filter(|&(variable, _)| has_changed(variable)) {
            let value = b.get(variable);
            // As a mask of lanes, a Boolean would need merging at every join on the way.
            b.set(
                place,
                if b.ty(value) == BOOL { b.emit(Op::HiddenCopy, I32, &[b.unsigned(value, I32)]) } else { value },
            );
        }
    }

    pub fn restore(&self, b: &Builder, start: Block) {
        for (variable, place) in self.needed_at(start) {
            let value = b.get(place);
            let restored = match b.variable_type(variable) {
                BOOL => b.ne(value, 0),
                // LLVM would trace each address back through all segments, to look for its space.
                I64 if self.is_long => b.emit(Op::HiddenCopy, I64, &[value]),
                _ => value,
            };
            b.set(variable, restored);
        }
    }
}
