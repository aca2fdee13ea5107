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
use parking_lot::Mutex;

use super::lanes::{self, Lanes};
use super::{IS_IN_CALLBACK, Lane, Points};
use crate::device::{Device, PerDevice, driver};

/// How far back [`reclaim`] looks.
const RECENT: usize = 64;

/// Oldest first.
static RETIRED: PerDevice<Mutex<VecDeque<Retired>>> = PerDevice::new();
static RETIRED_COUNT: AtomicUsize = AtomicUsize::new(0);

struct Retired {
    object: Box<dyn Any + Send>,
    /// The work of all devices at its release. Any of that may use it.
    users: Points,
}

/// An object of HIP's that may be dropped at any time.
pub struct Deferred<T: Send + 'static> {
    object: ManuallyDrop<T>,
    device: &'static Device,
}

impl<T: Send> Deferred<T> {
    pub fn new(device: &'static Device, object: T) -> Self {
        Self { object: ManuallyDrop::new(object), device }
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
        let users = lanes::of_all_devices().map(Lane::end).filter(|end| !end.is_known_finished()).collect();
        RETIRED_COUNT.fetch_add(1, Ordering::Relaxed);
        RETIRED.of(self.device).lock().push_back(Retired { object, users });
        collect_if_idle(self.device);
    }
}

/// Takes back an object that was dropped lately and is still there. Work before its release may still be using it.
pub fn reclaim<T: Send + 'static>(device: &'static Device, is_wanted: impl Fn(&T) -> bool) -> Option<Deferred<T>> {
    let mut retired = RETIRED.of(device).lock();
    let is_match = |index: &usize| retired[*index].object.downcast_ref().is_some_and(&is_wanted);
    let index = (0..retired.len()).rev().take(RECENT).find(is_match)?;
    RETIRED_COUNT.fetch_sub(1, Ordering::Relaxed);
    Some(Deferred::new(device, *retired.remove(index)?.object.downcast().ok()?))
}

pub fn has_retired(device: &Device) -> bool {
    !RETIRED.of(device).lock().is_empty()
}

/// Frees what has no users left. That may wait for work which other threads have started since.
pub fn collect(device: &Device) {
    let is_due = |retired: &mut Retired| retired.users.iter().all(|user| user.is_finished().unwrap_or(false));
    // An object is dropped outside the lock, since it may retire others.
    let next = || RETIRED.of(device).lock().pop_front_if(is_due);
    while let Some(retired) = next() {
        RETIRED_COUNT.fetch_sub(1, Ordering::Relaxed);
        drop(retired);
    }
}

/// Holding every lane keeps new work from starting meanwhile.
fn collect_if_idle(device: &Device) {
    let lanes = || Lanes::of(device).all();
    if IS_IN_CALLBACK.get() || !has_retired(device) || !lanes().all(|lane| lane.end().is_finished().unwrap_or(false)) {
        return;
    }
    let Some(_no_new_lanes) = Lanes::of(device).growing.try_lock() else { return };
    let entries: Option<Vec<_>> = lanes().map(|lane| lane.entry.try_lock()).collect();
    if entries.is_some() && lanes().all(|lane| lane.end().is_known_finished()) {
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
