//! What a lane keeps from one turn to the next.
//!
//! LLVM cannot see that a lane goes on where it stopped, so it would keep every stop's values alive at all others.
//! All stops therefore share one set of variables, which is only as large as the largest stop needs.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;
use crate::passes::ssa::Accesses;

pub struct Frame {
    /// The variables that are live at each block's start, and that can change in the loop.
    live: Arena<Block, Vec<Variable>>,
}

impl Frame {
    /// `in_loop` are the blocks that can run in the dispatcher's loop. The first `skipped` variables need no saving.
    pub fn new(function: &Function, in_loop: &FxHashSet<Block>, skipped: usize) -> Self {
        let cfg = Cfg::new(function);
        let mut accesses = Accesses::new(function, &cfg);
        let mut live = function.blocks.table(Vec::new());
        for variable in function.variables.handles().skip(skipped) {
            if accesses.writers[variable].iter().any(|writer| in_loop.contains(writer)) {
                accesses.live_blocks(&cfg, variable).into_iter().for_each(|block| live[block].push(variable));
            }
        }
        Self { live }
    }

    /// Saves at each departure, which has the index of its continuation. Gives a block for each continuation that
    /// restores and goes there. A continuation is a block, and that block or its copy.
    pub fn connect(&self, b: &Builder, continuations: &[(Block, Block)], departures: &[(Block, usize)]) -> Vec<Block> {
        let mut places = Places::default();
        let layouts: Vec<_> = continuations.iter().map(|&(block, _)| places.assign(b, &self.live[block])).collect();
        for &(block, index) in departures {
            b.switch_to(block);
            layouts[index].iter().for_each(|&(variable, place)| b.set(place, stored(b, b.get(variable))));
        }
        let restore = |(layout, &(_, continuation)): (&Vec<(Variable, Variable)>, &(Block, Block))| {
            b.switch_to(b.new_block());
            for &(variable, place) in layout {
                b.set(variable, if b.variable_type(variable) == BOOL { b.ne(b.get(place), 0) } else { b.get(place) });
            }
            b.jump(continuation);
            b.block()
        };
        layouts.iter().zip(continuations).map(restore).collect()
    }
}

/// A Boolean is kept in a word. As a mask of lanes it would need merging at every join on the way.
fn stored(b: &Builder, value: Value) -> Value {
    if b.ty(value) == BOOL { b.emit(Op::HiddenCopy, I32, &[b.unsigned(value, I32)]) } else { value }
}

#[derive(Default)]
struct Places {
    by_type: FxHashMap<Type, Vec<Variable>>,
    last: FxHashMap<Variable, Variable>,
}

impl Places {
    /// Pairs each variable with a place of its own. One that keeps its last place is never moved.
    fn assign(&mut self, b: &Builder, variables: &[Variable]) -> Vec<(Variable, Variable)> {
        let mut taken = FxHashSet::default();
        let (kept, moved): (Vec<Variable>, Vec<Variable>) =
            variables.iter().partition(|&variable| self.last.get(variable).is_some_and(|&place| taken.insert(place)));
        for &variable in &moved {
            let ty = Some(b.variable_type(variable)).filter(|&ty| ty != BOOL).unwrap_or(I32);
            let places = self.by_type.entry(ty).or_default();
            let place = places.iter().copied().find(|place| !taken.contains(place)).unwrap_or_else(|| {
                places.push(b.new_variable(ty));
                places[places.len() - 1]
            });
            taken.insert(place);
            self.last.insert(variable, place);
        }
        kept.into_iter().chain(moved).map(|variable| (variable, self.last[&variable])).collect()
    }
}
