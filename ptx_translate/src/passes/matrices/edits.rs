//! Builds code at any place in a function, while its blocks stay as they are.

use std::cell::RefCell;
use std::ops::Deref;

use rustc_hash::FxHashMap;

use crate::ir::*;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Start(Block),
    After(Value),
    End(Block),
}

pub struct Edits<'f> {
    /// Appends to a block that nothing reaches.
    builder: Builder<'f>,
    built: RefCell<FxHashMap<Place, Vec<Value>>>,
}

impl<'f> Deref for Edits<'f> {
    type Target = Builder<'f>;

    fn deref(&self) -> &Builder<'f> {
        &self.builder
    }
}

impl<'f> Edits<'f> {
    pub fn new(function: &'f mut Function) -> Self {
        let builder = Builder::new(function);
        builder.switch_to(builder.new_block());
        Self { builder, built: RefCell::default() }
    }

    /// The code follows what was built for this place before. It has no branches.
    pub fn at<R>(&self, place: Place, build: impl FnOnce(&Builder) -> R) -> R {
        let result = build(&self.builder);
        let nodes = std::mem::take(&mut self.function().blocks[self.block()].nodes);
        self.built.borrow_mut().entry(place).or_default().extend(nodes);
        result
    }

    /// Moves all that was built into the blocks.
    pub fn apply(&self) {
        let mut built = self.built.take();
        let mut take = |place| built.remove(&place).unwrap_or_default();
        let mut function = self.function();
        for block in function.blocks.handles() {
            let mut nodes = take(Place::Start(block));
            for &value in &function.blocks[block].nodes {
                nodes.push(value);
                nodes.extend(take(Place::After(value)));
            }
            nodes.extend(take(Place::End(block)));
            function.blocks[block].nodes = nodes;
        }
    }
}
