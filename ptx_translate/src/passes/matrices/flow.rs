//! Finds where a warp is known to be together, so that a matrix may pass there in another layout.
//!
//! PTX demands that all lanes agree on every condition under which an `.aligned` instruction runs. Nothing is assumed
//! of any other branch.

use rustc_hash::FxHashSet;

use crate::analysis::Dominators;
use crate::ir::*;

pub struct Flow {
    pub cfg: Cfg,
    pub dominators: Dominators,
    is_aligned: Arena<Block, bool>,
    /// Those that have an `.aligned` instruction, inner ones first.
    loops: Vec<Loop>,
}

pub struct Loop {
    header: Block,
    pub body: FxHashSet<Block>,
    /// The one block at which the loop ends, if nothing else leads there.
    pub exit: Option<Block>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let cfg = Cfg::new(function);
        let mut is_aligned = function.blocks.table(false);
        for (block, data) in function.blocks.iter() {
            is_aligned[block] =
                data.nodes.iter().any(|&value| function.nodes[value].op == Op::Collective(Collective::Converge));
        }
        let mut flow = Self { dominators: cfg.dominators(), cfg, is_aligned, loops: Vec::new() };
        flow.loops = flow.cfg.order.iter().rev().filter_map(|&header| flow.loop_at(function, header)).collect();
        flow
    }

    fn loop_at(&self, function: &Function, header: Block) -> Option<Loop> {
        let latches = self.predecessors(header).filter(|&from| self.dominators.dominates(header, from));
        let body = self.preceding(latches, |block| block != header);
        let successors = body.iter().flat_map(|&block| function.blocks[block].terminator.successors());
        let exits: FxHashSet<Block> = successors.filter(|block| !body.contains(block)).collect();
        let is_only_exit = |&exit: &Block| exits.len() == 1 && self.predecessors(exit).all(|from| body.contains(&from));
        let exit = exits.iter().copied().find(is_only_exit);
        body.iter().any(|&block| self.is_aligned[block]).then_some(Loop { header, body, exit })
    }

    fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.cfg.predecessors[block].iter().copied()
    }

    /// `starts`, and what leads to them through the blocks that `passes` allows.
    fn preceding(&self, starts: impl Iterator<Item = Block>, passes: impl Fn(Block) -> bool) -> FxHashSet<Block> {
        let mut found = FxHashSet::default();
        let mut work: Vec<Block> = starts.collect();
        while let Some(block) = work.pop() {
            if found.insert(block) && passes(block) {
                work.extend(self.predecessors(block));
            }
        }
        found
    }

    /// Innermost first.
    pub fn loops_around(&self, block: Block) -> impl Iterator<Item = &Loop> {
        self.loops.iter().filter(move |around| around.body.contains(&block))
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.predecessors(block).any(|from| self.cfg.is_back_edge(from, block))
    }

    /// Whether all lanes come to `join`, and by the same edge.
    pub fn is_entered_together(&self, function: &Function, join: Block) -> bool {
        let fork = self.dominators.parent[join];
        let is_between = |block| block != fork && block != join;
        let region = self.preceding(self.predecessors(join), is_between);
        let loses_no_lane = if self.is_header(join) {
            self.loops.iter().any(|around| around.header == join)
        } else {
            let mut successors = region.iter().flat_map(|&block| function.blocks[block].terminator.successors());
            successors.all(|block| block == join || region.contains(&block))
        };

        let aligned = region.iter().filter(|&&block| self.is_aligned[block] && is_between(block));
        let agreed = self.preceding(aligned.flat_map(|&block| self.predecessors(block)), is_between);
        // No other branch may have a choice of edges.
        let mut seen = FxHashSet::default();
        let has_own_way = |from| {
            let way = self.preceding([from].into_iter(), |block| is_between(block) && !agreed.contains(&block));
            way.difference(&agreed).all(|&block| seen.insert(block))
        };
        loses_no_lane && self.predecessors(join).all(has_own_way)
    }
}
