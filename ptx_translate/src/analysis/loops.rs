//! The natural loops of a function, and how they nest. A loop is named by its header.

use std::ops::Range;

use super::Dominators;
use crate::ir::*;

pub struct Loops {
    /// The reachable blocks, in an order in which only back edges go backwards and each loop is one stretch.
    pub order: Vec<Block>,
    /// The stretch of `order` that a header's loop takes, or that any other block takes alone.
    pub span: Arena<Block, Range<usize>>,
    /// Every cycle that is no natural loop passes one of these.
    pub irreducible_entries: Vec<Block>,
    is_header: Arena<Block, bool>,
    /// The innermost loop around a block, other than one that it heads.
    parent: Arena<Block, Option<Block>>,
}

impl Loops {
    pub(super) fn new(cfg: &Cfg, dominators: &Dominators) -> Self {
        let (mut is_header, mut parent) = (cfg.position.table(false), cfg.position.table(None));
        let mut irreducible_entries = Vec::new();
        // Inner loops come first, and are then stepped over as a whole.
        for &header in cfg.order.iter().rev() {
            let retreating = cfg.predecessors[header].iter().filter(|&&from| cfg.is_back_edge(from, header));
            let (mut work, strays): (Vec<Block>, Vec<Block>) =
                retreating.partition(|&&from| dominators.dominates(header, from));
            irreducible_entries.extend(strays.first().map(|_| header));
            is_header[header] = !work.is_empty();
            while let Some(mut block) = work.pop() {
                while let Some(outer) = parent[block] {
                    block = outer;
                }
                if block != header {
                    parent[block] = Some(header);
                    work.extend(&cfg.predecessors[block]);
                }
            }
        }

        let mut size = cfg.position.table(1);
        for (outer, block) in cfg.order.iter().rev().filter_map(|&block| Some((parent[block]?, block))) {
            size[outer] += size[block];
        }
        let (mut order, mut span) = (cfg.order.clone(), cfg.position.table(0..0));
        // The next free place outside all loops, and in each loop.
        let (mut free_outside, mut free_inside) = (0, cfg.position.table(0));
        for &block in &cfg.order {
            let free = parent[block].map_or(&mut free_outside, |outer| &mut free_inside[outer]);
            let start = std::mem::replace(free, *free + size[block]);
            (order[start], span[block], free_inside[block]) = (block, start..start + size[block], start + 1);
        }
        Self { order, span, irreducible_entries, is_header, parent }
    }

    pub fn is_reducible(&self) -> bool {
        self.irreducible_entries.is_empty()
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.is_header[block]
    }

    /// Outer ones first.
    pub fn headers(&self) -> impl DoubleEndedIterator<Item = Block> {
        self.order.iter().copied().filter(|&block| self.is_header[block])
    }

    pub fn body(&self, header: Block) -> &[Block] {
        &self.order[self.span[header].clone()]
    }

    pub fn contains(&self, header: Block, block: Block) -> bool {
        self.span[header].contains(&self.span[block].start)
    }

    /// Innermost first. A header is in its own loop.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> {
        let innermost = if self.is_header[block] { Some(block) } else { self.parent[block] };
        std::iter::successors(innermost, |&header| self.parent[header])
    }

    /// The edges that leave a loop, as source and target.
    pub fn exits(&self, function: &Function, header: Block) -> impl Iterator<Item = (Block, Block)> {
        let edges = self.body(header).iter().flat_map(|&from| function.successors(from).map(move |to| (from, to)));
        edges.filter(move |&(_, to)| !self.contains(header, to))
    }
}
