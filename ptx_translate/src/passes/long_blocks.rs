//! Cuts long blocks into regions, since the time of LLVM's instruction schedulers grows with the square of a region.

use crate::ir::intrinsic::SCHEDULING_BARRIER;
use crate::ir::*;

/// Several hundred instructions, which is more than any latency that scheduling could hide.
const REGION_NODES: usize = 1500;

pub fn run(function: &mut Function) {
    for block in function.blocks.handles() {
        let regions = function.blocks[block].nodes.len() / REGION_NODES;
        if regions < 2 {
            continue;
        }
        let nodes = std::mem::take(&mut function.blocks[block].nodes);
        let b = Builder::new(function);
        b.switch_to(block);
        for (index, region) in nodes.chunks(nodes.len().div_ceil(regions)).enumerate() {
            if index > 0 {
                b.call(SCHEDULING_BARRIER, VOID, &[b.word(0)]);
            }
            region.iter().for_each(|&value| b.place(value));
        }
    }
}
