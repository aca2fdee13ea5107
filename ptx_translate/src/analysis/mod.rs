//! What the passes ask about a function. Nothing here changes one.

mod dominators;
mod loops;
mod verify;

pub use dominators::Dominators;
pub use loops::Loop;
pub use verify::verify;
