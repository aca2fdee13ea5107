//! A caller's resource whose life is tied to graphs and their launches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Graph;
use crate::abi::constants::user_object::*;
use crate::abi::error::{Result, require};
use crate::abi::handles::{Handle, handle_table, new_handle};
use crate::abi::{Code, HostFunction, Out};
use crate::context::{Stream, callbacks};
use crate::queue::{Points, add_point};

handle_table!(USER_OBJECTS: Arc<UserObject>, INVALID_VALUE);

pub struct UserObject {
    handle: Handle,
    references: AtomicU64,
    destructor: HostFunction,
    data: usize,
}

/// One counted reference. A graph shares it with its clones and executables, and it lasts until their launches end.
pub struct Reference {
    object: Arc<UserObject>,
    launch_ends: Mutex<Points>,
}

impl Drop for Reference {
    fn drop(&mut self) {
        let object = self.object.clone();
        callbacks::call_after(std::mem::take(self.launch_ends.get_mut()), move || drop(release(object, 1)));
    }
}

/// Keeps the objects until the stream's work so far is done.
pub fn hold_for_work(references: &[Arc<Reference>], stream: &Stream) -> Result {
    if !references.is_empty()
        && let Some(end) = stream.queue.mark()?
    {
        references.iter().for_each(|reference| add_point(&mut reference.launch_ends.lock(), end));
    }
    Ok(())
}

fn check_count(count: u32) -> Result {
    require((1..=i32::MAX as u32).contains(&count))
}

pub fn create(handle: Out<Handle>, data: usize, destructor: HostFunction, count: u32, flags: u32) -> Result {
    check_count(count)?;
    require(flags == USER_OBJECT_NO_DESTRUCTOR_SYNC)?;
    let object = UserObject { handle: new_handle(), references: u64::from(count).into(), destructor, data };
    handle.set(USER_OBJECTS.insert(object.handle, Arc::new(object)))
}

pub fn retain(object: Arc<UserObject>, count: u32) -> Result {
    check_count(count)?;
    object.references.fetch_add(count.into(), Ordering::Relaxed);
    Ok(())
}

pub fn release(object: Arc<UserObject>, count: u32) -> Result {
    check_count(count)?;
    let before =
        object.references.fetch_update(Ordering::AcqRel, Ordering::Acquire, |held| held.checked_sub(count.into()));
    if before.map_err(|_| Code::INVALID_VALUE)? == u64::from(count) {
        USER_OBJECTS.remove(object.handle)?;
        (object.destructor)(object.data);
    }
    Ok(())
}

pub fn retain_for_graph(graph: Arc<Graph>, object: Arc<UserObject>, count: u32, flags: u32) -> Result {
    check_count(count)?;
    require(flags <= GRAPH_USER_OBJECT_MOVE)?;
    if flags != GRAPH_USER_OBJECT_MOVE {
        retain(object.clone(), count)?;
    }
    let new = |_| Arc::new(Reference { object: object.clone(), launch_ends: Mutex::default() });
    graph.content.lock().user_objects.extend((0..count).map(new));
    Ok(())
}

pub fn release_for_graph(graph: Arc<Graph>, object: Arc<UserObject>, count: u32) -> Result {
    check_count(count)?;
    let is_of_object = |reference: &mut Arc<Reference>| reference.object.handle == object.handle;
    let released: Vec<_> =
        graph.content.lock().user_objects.extract_if(.., is_of_object).take(count as usize).collect();
    require(released.len() == count as usize)
}
