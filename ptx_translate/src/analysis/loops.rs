//! The loops of a function.

use rustc_hash::FxHashSet;

use crate::ir::*;

pub struct Loop {
    pub header: Block,
    /// The blocks with a back edge to the header.
    pub latches: Vec<Block>,
    pub body: FxHashSet<Block>,
}

impl Cfg {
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
}
