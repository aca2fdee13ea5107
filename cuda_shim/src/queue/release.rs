//! Releases that wait for nothing.
//!
//! HIP frees memory, arrays and textures only after all streams of their device are idle, however long that takes. So
//! such an object is kept until the work before its release is finished, and its device has none at all.

use std::any::Any;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use hip_backend::hip;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::connections::{self, Connections};
use super::{Connection, IS_IN_CALLBACK, Point, Points};
use crate::device::{Device, PerDevice, driver};

/// How far back [`reclaim`] looks.
const RECENT: usize = 64;

/// Oldest first.
static RETIRED: PerDevice<Mutex<VecDeque<Retired>>> = PerDevice::new();
static RETIRED_COUNT: AtomicUsize = AtomicUsize::new(0);

struct Retired {
    object: Box<dyn Any + Send>,
    /// The work that may still use it. Unless its owner knew better, that is the work of all devices at its release.
    users: Points,
}

impl Retired {
    fn is_unused(&self) -> bool {
        self.users.iter().all(|user| user.is_finished().unwrap_or(false))
    }
}

/// An object of HIP's that may be dropped at any time.
pub struct Deferred<T: Send + 'static> {
    object: ManuallyDrop<T>,
    device: &'static Device,
    last_uses: OnceCell<Box<Points>>,
}

impl<T: Send> Deferred<T> {
    pub fn new(device: &'static Device, object: T) -> Self {
        Self { object: ManuallyDrop::new(object), device, last_uses: OnceCell::new() }
    }

    /// Says that no work uses it after these points.
    pub fn ends_at(&self, last_uses: impl IntoIterator<Item = Point>) {
        self.last_uses.get_or_init(|| Box::new(last_uses.into_iter().collect()));
    }
}

impl<T: Send> Deref for Deferred<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Send> Drop for Deferred<T> {
    fn drop(&mut self) {
        // A forked child may have inherited locks that are held, and a faulted GPU may use anything for ever.
        if driver::require_running().is_err() || hip::fault().is_some() {
            return;
        }
        // SAFETY: it is not used again.
        let object = Box::new(unsafe { ManuallyDrop::take(&mut self.object) });
        let all_work =
            || connections::of_all_devices().map(Connection::end).filter(|end| !end.is_known_finished()).collect();
        let users = self.last_uses.take().map_or_else(all_work, |last_uses| *last_uses);
        RETIRED_COUNT.fetch_add(1, Ordering::Relaxed);
        RETIRED.of(self.device).lock().push_back(Retired { object, users });
        collect_if_idle(self.device);
    }
}

/// The size and the position of each piece of device memory that was dropped lately.
fn recent_memory(retired: &VecDeque<Retired>) -> impl Iterator<Item = (u64, usize)> {
    retired.iter().enumerate().rev().take(RECENT).filter_map(|(index, retired)| {
        let memory = retired.object.downcast_ref::<hip::Memory>()?;
        (memory.host_address() == 0).then_some((memory.bytes(), index))
    })
}

/// Takes back the smallest device memory that no work uses any more, and that has from `bytes` to twice as many.
pub fn reclaim(device: &'static Device, bytes: u64) -> Option<Deferred<hip::Memory>> {
    let mut retired = RETIRED.of(device).lock();
    let fitting = recent_memory(&retired).filter(|(size, _)| (bytes..=bytes.saturating_mul(2)).contains(size));
    let (_, index) = fitting.filter(|&(_, index)| retired[index].is_unused()).min()?;
    RETIRED_COUNT.fetch_sub(1, Ordering::Relaxed);
    Some(Deferred::new(device, *retired.remove(index)?.object.downcast().ok()?))
}

/// The size of the largest device memory that waits to be freed and is too small for `bytes`.
pub fn largest_outgrown(device: &Device, bytes: u64) -> Option<u64> {
    recent_memory(&RETIRED.of(device).lock()).map(|(size, _)| size).filter(|&size| size < bytes).max()
}

pub fn has_retired(device: &Device) -> bool {
    !RETIRED.of(device).lock().is_empty()
}

/// Frees what has no users left. That may wait for work which other threads have started since.
pub fn collect(device: &Device) {
    // An object is dropped outside the lock, since it may retire others.
    let next = || RETIRED.of(device).lock().pop_front_if(|retired| retired.is_unused());
    while let Some(retired) = next() {
        RETIRED_COUNT.fetch_sub(1, Ordering::Relaxed);
        drop(retired);
    }
}

/// Holding every connection keeps new work from starting meanwhile.
fn collect_if_idle(device: &Device) {
    let connections = || Connections::of(device).all();
    if IS_IN_CALLBACK.get()
        || !has_retired(device)
        || !connections().all(|connection| connection.end().is_finished().unwrap_or(false))
    {
        return;
    }
    let Some(_no_new_connections) = Connections::of(device).growing.try_lock() else { return };
    let entries: Option<Vec<_>> = connections().map(|connection| connection.entry.try_lock()).collect();
    if entries.is_some() && connections().all(|connection| connection.end().is_known_finished()) {
        collect(device);
    }
}

/// Frees what can be freed without waiting.
#[inline]
pub fn collect_on_idle_devices() {
    if RETIRED_COUNT.load(Ordering::Relaxed) > 0 {
        driver::devices().iter().for_each(collect_if_idle);
    }
}
