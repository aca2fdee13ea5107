//! The order and the predecessors of a function's reachable blocks.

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

    /// Every cycle has such an edge.
    pub fn is_back_edge(&self, from: Block, to: Block) -> bool {
        self.position[to] <= self.position[from]
    }
}
