//! The dominator tree: the blocks that every path to a block passes.

use crate::ir::*;

pub struct Dominators {
    /// The root is its own.
    pub parent: Arena<Block, Block>,
    pub children: Arena<Block, Vec<Block>>,
    /// A block's subtree, as a range of preorder numbers.
    pub subtree: Arena<Block, std::ops::Range<u32>>,
}

impl Cfg {
    /// By the iteration of Cooper, Harvey and Kennedy.
    pub fn dominators(&self) -> Dominators {
        let root = self.order[0];
        let mut parent = self.position.table(root);
        let mut is_first_round = true;
        loop {
            let mut changed = is_first_round;
            for &block in &self.order[1..] {
                let meet = |mut a: Block, mut b: Block| {
                    while a != b {
                        if self.position[a] > self.position[b] { a = parent[a] } else { b = parent[b] }
                    }
                    a
                };
                // Deepest first, so that a join of many blocks walks up the tree once.
                let predecessors = self.predecessors[block].iter().rev().copied();
                let known = predecessors.filter(|&from| !(is_first_round && self.is_back_edge(from, block)));
                let dominator = known.reduce(meet).unwrap_or(root);
                changed |= std::mem::replace(&mut parent[block], dominator) != dominator;
            }
            is_first_round = false;
            if !changed {
                break;
            }
        }

        let mut children = parent.table(Vec::new());
        let mut size = parent.table(1);
        self.order[1..].iter().for_each(|&block| children[parent[block]].push(block));
        self.order[1..].iter().rev().for_each(|&block| size[parent[block]] += size[block]);
        let mut subtree = parent.table(0..size[root]);
        for &block in &self.order {
            let mut start = subtree[block].start + 1;
            for &child in &children[block] {
                subtree[child] = start..start + size[child];
                start += size[child];
            }
        }
        Dominators { parent, children, subtree }
    }
}

impl Dominators {
    /// For reachable blocks. A block dominates itself.
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.subtree[a].contains(&self.subtree[b].start)
    }
}
