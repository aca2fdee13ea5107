//! Where the lanes of a wave run apart after a branch, and where they come together again.
//!
//! LLVM runs the blocks of a loop's body in a topological order, each once for all the lanes that come to it. Lanes that
//! take a back edge wait for the end of the round, and lanes that leave a loop wait for its last round.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::ControlFlow;
use crate::ir::*;

/// What follows from lanes taking different edges of one branch.
#[derive(Default)]
pub struct Split {
    /// The blocks that some of the lanes may run without the others. One may be listed twice.
    pub apart: Vec<Block>,
    /// The blocks to which lanes may come by different edges.
    pub joins: Vec<Block>,
    /// The loops that lanes may leave in different rounds.
    pub left_loops: Vec<Block>,
}

/// How to count lanes that come to an end while they are apart from the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Leavers {
    /// The others are then together.
    Forgotten,
    /// LLVM may run their last blocks after everything else, so the others never are.
    Parked,
}

/// A place where lanes wait. These sort in the order in which the wave gets to them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    position: usize,
    /// If not, this is the end of a round of the loop that `block` heads.
    is_start_of_block: bool,
    inner_loops_first: Reverse<usize>,
    block: Block,
}

/// The places where lanes wait, each with a number for the way by which they came.
struct Frontier<'a> {
    flow: &'a ControlFlow,
    branch: Block,
    places: BTreeMap<Place, usize>,
    ways: usize,
    split: Split,
}

impl Frontier<'_> {
    fn new_way(&mut self) -> usize {
        self.ways += 1;
        self.ways
    }

    fn follow(&mut self, from: Block, to: Block, way: usize) {
        let loops = &self.flow.loops;
        let (span, is_forward) = (&loops.span[to], !loops.contains(to, from));
        // A loop that lies wholly after the branch has the same lanes in its next round.
        if !is_forward && !loops.contains(to, self.branch) {
            return;
        }
        let position = if is_forward { span.start } else { span.end };
        let place =
            Place { position, is_start_of_block: is_forward, inner_loops_first: Reverse(span.start), block: to };
        if *self.places.entry(place).or_insert(way) != way {
            self.split.joins.push(to);
            let joined = self.new_way();
            self.places.insert(place, joined);
        }
    }
}

impl ControlFlow {
    /// For the terminator of `branch`, in a reducible function. A block that does not `matter` is an end.
    pub fn split(&self, function: &Function, branch: Block, matters: &Arena<Block, bool>, leavers: Leavers) -> Split {
        let successors = |block| function.successors(block).filter(|&next| matters[next]);
        let mut frontier = Frontier { flow: self, branch, places: BTreeMap::new(), ways: 0, split: Split::default() };
        for next in successors(branch) {
            let way = frontier.new_way();
            frontier.follow(branch, next, way);
        }
        while frontier.places.len() > 1
            && let Some((Place { block, is_start_of_block, .. }, way)) = frontier.places.pop_first()
        {
            if is_start_of_block {
                frontier.split.apart.push(block);
                successors(block).for_each(|next| frontier.follow(block, next, way));
                if leavers == Leavers::Parked && successors(block).count() < function.successors(block).count().max(1) {
                    let last =
                        Place { position: usize::MAX, is_start_of_block, inner_loops_first: Reverse(0), block: branch };
                    frontier.places.insert(last, 0);
                }
                continue;
            }
            // These lanes start another round, while the others have left the loop.
            frontier.split.left_loops.push(block);
            frontier.split.apart.extend(self.loops.body(block));
            let later = frontier.new_way();
            for (from, to) in self.loops.exits(function, block).filter(|exit| matters[exit.1]) {
                frontier.follow(from, to, later);
            }
        }
        frontier.split
    }
}
