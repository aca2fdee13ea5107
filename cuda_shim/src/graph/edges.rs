//! The edges of a node. Their order shows in queries and updates, and removing one takes logarithmic time.

use smallvec::SmallVec;

use super::EdgeData;
use crate::abi::handles::Handle;

#[derive(Clone, Copy)]
pub struct Edge {
    /// It grows with the order of creation.
    pub id: Handle,
    pub from: Handle,
    pub to: Handle,
    pub data: EdgeData,
}

/// They change only under the lock of the graph's content.
#[derive(Default)]
pub struct Edges {
    pub incoming: EdgeList,
    pub outgoing: EdgeList,
}

/// In the order of creation. Removed edges stay, marked as such, until they are the majority.
#[derive(Default)]
pub struct EdgeList {
    slots: SmallVec<[Slot; 1]>,
    count: usize,
}

struct Slot {
    edge: Edge,
    is_removed: bool,
}

impl EdgeList {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn iter(&self) -> impl Iterator<Item = &Edge> {
        self.slots.iter().filter(|slot| !slot.is_removed).map(|slot| &slot.edge)
    }

    pub fn to_vec(&self) -> Vec<Edge> {
        self.iter().copied().collect()
    }

    pub fn push(&mut self, edge: Edge) {
        self.slots.push(Slot { edge, is_removed: false });
        self.count += 1;
    }

    pub fn remove(&mut self, edge: &Edge) {
        let Ok(position) = self.slots.binary_search_by_key(&edge.id, |slot| slot.edge.id) else { return };
        self.count -= usize::from(!std::mem::replace(&mut self.slots[position].is_removed, true));
        if self.count * 2 < self.slots.len() {
            self.slots.retain(|slot| !slot.is_removed);
        }
    }
}
