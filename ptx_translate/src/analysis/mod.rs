//! What the passes ask about a function. Nothing here changes one.

mod divergence;
mod dominators;
mod loops;
mod reconvergence;
mod verify;

pub use divergence::Divergence;
pub use dominators::Dominators;
pub use loops::Loops;
pub use reconvergence::Leavers;
pub use verify::verify;

use crate::ir::{Cfg, Function};

/// The shape of a function's control flow.
pub struct ControlFlow {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
}

impl ControlFlow {
    pub fn new(function: &Function) -> Self {
        let cfg = Cfg::new(function);
        let dominators = cfg.dominators();
        Self { loops: Loops::new(&cfg, &dominators), cfg, dominators }
    }
}
