//! Lets the lanes of a wave take turns where lockstep execution would hang or would pair the wrong threads.
//!
//! In lockstep, lanes that leave a loop wait for those still in it, and the arms of a branch run one after the other.
//! That fails when a lane waits for a lock that another lane holds (`waiting`), and when lanes meet at a collective
//! from different arms (`meeting`). Such a function gets a dispatcher (`dispatch`). Every other function is left alone.

mod dispatch;
mod frame;
mod meeting;
mod region;
mod stops;
mod waiting;

use rustc_hash::FxHashSet;

use crate::analysis::Loop;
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
        let mut headers: Vec<Block> = loops.iter().map(|edge| edge.1).collect();
        headers.dedup();
        let is_waiting = !headers.is_empty();
        let mut latches: Vec<Block> = loops.iter().map(|edge| edge.0).collect();
        let mut others: Vec<Loop> = cfg.loops().filter(|other| !headers.contains(&other.header)).collect();
        let homes = function.homes();
        let collectives = loop {
            let collectives = held_up_collectives(function, &cfg, &latches, &branches);
            // A turn that resumed inside a loop would give it a second entry, which costs LLVM minutes. So a loop
            // that has a stop on some paths gets one at its header.
            let stops: FxHashSet<Block> =
                collectives.iter().filter_map(|&value| homes[value]).chain(headers.iter().copied()).collect();
            let has_stop_on_some_paths = |other: &mut Loop| {
                let inside = || other.body.iter().filter(|block| stops.contains(block));
                let is_on_all_paths =
                    |&stop: &Block| other.latches.iter().all(|&latch| dominators.dominates(stop, latch));
                inside().next().is_some() && !inside().any(is_on_all_paths)
            };
            let known = headers.len();
            for cut in others.extract_if(.., has_stop_on_some_paths) {
                headers.push(cut.header);
                latches.extend(cut.latches);
            }
            if headers.len() == known {
                break collectives;
            }
        };
        dispatch::install(function, &headers, &collectives, is_waiting);
        module.has_dispatcher = true;
    }
}

/// Those that lanes may come to while others are held up at the ends of `latches`, or in the arms of `branches`.
fn held_up_collectives(function: &Function, cfg: &Cfg, latches: &[Block], branches: &[Block]) -> FxHashSet<Value> {
    let region = Region::around(function, cfg, latches.iter().copied(), branches);
    // Lanes that have met from different places go on in different places.
    let later = region::reachable(function, branches);
    let nodes =
        region.nodes(function).chain(later.iter().flat_map(|&block| function.blocks[block].nodes.iter().copied()));
    nodes.filter(|&value| matches!(function.nodes[value].op, Op::Collective(_))).collect()
}

/// Whether every lane of the warp that has not ended takes part in this node.
fn reconverges(function: &Function, value: Value) -> bool {
    let node = &function.nodes[value];
    let Op::Collective(collective) = node.op else { return false };
    collective.is_barrier() || function.constant(node.operands[0]) == Some(I32.mask())
}
