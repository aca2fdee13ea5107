//! The order, predecessors and dominators of a function's reachable blocks.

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

pub struct Dominators {
    /// The entry is its own.
    pub parent: Arena<Block, Block>,
    pub children: Arena<Block, Vec<Block>>,
    /// A block's subtree, as a range of preorder numbers.
    pub subtree: Arena<Block, std::ops::Range<u32>>,
}

pub struct Loop {
    pub header: Block,
    /// The blocks with a back edge to the header.
    pub latches: Vec<Block>,
    pub body: FxHashSet<Block>,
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

    /// Outer ones first.
    pub fn loops(&self) -> impl Iterator<Item = Loop> {
        self.order.iter().filter_map(|&header| {
            let latches: Vec<Block> =
                self.predecessors[header].iter().copied().filter(|&from| self.is_back_edge(from, header)).collect();
            if latches.is_empty() {
                return None;
            }
            let mut body = FxHashSet::from_iter([header]);
            let mut work = latches.clone();
            while let Some(block) = work.pop() {
                if self.position[block] > self.position[header] && body.insert(block) {
                    work.extend(&self.predecessors[block]);
                }
            }
            Some(Loop { header, latches, body })
        })
    }

    /// By the iteration of Cooper, Harvey and Kennedy.
    pub fn dominators(&self) -> Dominators {
        let mut parent = self.position.table(Block::ENTRY);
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
                let dominator = known.reduce(meet).unwrap_or(Block::ENTRY);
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
        let mut subtree = parent.table(0..size[Block::ENTRY]);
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
