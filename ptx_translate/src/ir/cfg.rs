//! The order and the predecessors of a function's reachable blocks.

use std::hash::Hash;

use rustc_hash::FxHashSet;

use super::*;

pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    /// Each reachable block's place in `order`.
    pub position: Arena<Block, Option<u32>>,
    /// Each predecessor once.
    pub predecessors: Arena<Block, Vec<Block>>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        let mut order = Vec::new();
        let mut seen = function.blocks.table(false);
        let mut stack = vec![(Block::ENTRY, 0)];
        seen[Block::ENTRY] = true;
        while let Some((block, next)) = stack.pop() {
            let Some(edge) = function.blocks[block].terminator.edges.get(next) else {
                order.push(block);
                continue;
            };
            stack.push((block, next + 1));
            if !std::mem::replace(&mut seen[edge.target], true) {
                stack.push((edge.target, 0));
            }
        }
        order.reverse();

        let mut position = function.blocks.table(None);
        let mut predecessors = function.blocks.table(Vec::new());
        for (index, &block) in order.iter().enumerate() {
            position[block] = Some(index as u32);
            for successor in function.blocks[block].terminator.successors() {
                if predecessors[successor].last() != Some(&block) {
                    predecessors[successor].push(block);
                }
            }
        }
        Self { order, position, predecessors }
    }

    pub fn is_reachable(&self, block: Block) -> bool {
        self.position[block].is_some()
    }

    /// Marks the targets, and the blocks from which one can be reached through blocks that `pass`.
    pub fn reaching(&self, is_target: impl Fn(Block) -> bool, passes: impl Fn(Block) -> bool) -> Arena<Block, bool> {
        let mut marked = self.position.table(false);
        let targets = self.order.iter().copied().filter(|&block| is_target(block));
        let before = |block: Block| self.predecessors[block].iter().copied().filter(|&from| passes(from));
        closure(targets, before).into_iter().for_each(|block| marked[block] = true);
        marked
    }

    /// Every cycle has such an edge.
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position[to] <= self.position[from]
    }
}

/// `starts`, and all that `next` leads to from them in any number of steps.
pub fn closure<T: Copy + Eq + Hash, Next: IntoIterator<Item = T>>(
    starts: impl IntoIterator<Item = T>,
    mut next: impl FnMut(T) -> Next,
) -> FxHashSet<T> {
    let (mut found, mut work) = (FxHashSet::default(), Vec::from_iter(starts));
    while let Some(item) = work.pop() {
        if found.insert(item) {
            work.extend(next(item));
        }
    }
    found
}
