//! Lets the lanes of a wave take turns where lockstep execution would hang or would pair the wrong threads.
//!
//! In lockstep, lanes that leave a loop wait for those still in it, and the arms of a branch run one after the other.
//! That fails when a lane waits for a lock that another lane holds (`waiting`), and when lanes meet at a collective
//! from different arms (`meeting`). Such a function gets a dispatcher (`dispatch`). Every other function is left alone.

mod dispatch;
mod meeting;
mod region;
mod spread;
mod waiting;

use crate::ir::*;
use region::Region;

/// Whether a function's own code can wait for, or meet, another thread.
pub fn communicates(function: &Function) -> bool {
    if function.is_lockstep_safe {
        return function.contains(|op| matches!(op, Op::Collective(collective) if collective.is_barrier()));
    }
    function.contains(|op| matches!(op, Op::Collective(_)) || waiting::polls(op))
}

pub fn run(module: &mut Module) {
    let communicating = module.reaching(|_, function| communicates(function));
    for id in module.functions.handles().filter(|&id| communicating[id]) {
        let function = &mut module.functions[id];
        let cfg = Cfg::new(function);
        let dominators = cfg.dominators();
        let loops = waiting::find(function, &cfg, &dominators, &communicating);
        let branches = meeting::find(function, &cfg, &dominators);
        if loops.is_empty() && branches.is_empty() {
            continue;
        }
        let region =
            Region::around(function, &cfg, loops.iter().flat_map(|&(latch, header)| [latch, header]), &branches);
        // Lanes that have met from different places go on in different places.
        let later = region::reachable(function, &branches);
        let nodes =
            region.nodes(function).chain(later.iter().flat_map(|&block| function.blocks[block].nodes.iter().copied()));
        let collectives = nodes.filter(|&value| matches!(function.nodes[value].op, Op::Collective(_)));
        let mut headers: Vec<Block> = loops.iter().map(|edge| edge.1).collect();
        headers.dedup();
        dispatch::install(function, &headers, &collectives.collect());
    }
}

/// Whether every lane of the warp that has not ended takes part in this node.
fn gathers_warp(function: &Function, value: Value) -> bool {
    let node = &function.nodes[value];
    let Op::Collective(collective) = node.op else { return false };
    collective.is_barrier() || function.constant(node.operands[0]) == Some(I32.mask())
}
