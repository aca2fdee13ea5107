//! A device's lanes, and the choice of one for a queue.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use hip_backend::hip;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::lane::{Entry, Lane, Point};
use crate::abi::Code;
use crate::abi::error::Result;
use crate::device::driver::{self, MOST_CONNECTIONS};
use crate::device::{Device, PerDevice};

pub(super) const MOST_LANES: usize = 2 * MOST_CONNECTIONS;

/// How long a queue waits for a lane of its own before it shares one. Short kernels end within this time, so it does not
/// get behind an endless one while others could serve.
const PATIENCE: Duration = Duration::from_millis(5);
const SPIN_TIME: Duration = Duration::from_micros(20);

static LANES: PerDevice<Lanes> = PerDevice::new();

#[derive(Default)]
pub(super) struct Lanes {
    /// For the default priority and for the greater one. Each is made when all before it are busy.
    by_priority: [[OnceCell<Lane>; MOST_CONNECTIONS]; 2],
    /// Patience ran out, and no lane has come free since.
    is_saturated: AtomicBool,
    takings: AtomicU64,
    /// Held while a lane is added.
    pub growing: Mutex<()>,
}

pub(super) type Taken = (&'static Lane, Entry<'static>);

/// The lane, if it has no work and no other thread is submitting to it.
fn take_if_idle(lane: &'static Lane) -> Option<Taken> {
    let entry = lane.end().is_known_finished().then(|| lane.entry.try_lock())??;
    lane.end().is_known_finished().then_some((lane, entry))
}

impl Lanes {
    pub fn of(device: &Device) -> &'static Self {
        LANES.of(device)
    }

    pub fn all(&'static self) -> impl Iterator<Item = &'static Lane> {
        self.by_priority.iter().flat_map(|slots| slots.iter().map_while(OnceCell::get))
    }

    #[inline]
    pub fn at(&'static self, index: usize) -> Option<&'static Lane> {
        self.by_priority.as_flattened()[index].get()
    }

    #[inline]
    pub fn unpack(&'static self, packed: u64) -> Option<Point> {
        let number = Some(packed / MOST_LANES as u64).filter(|&number| number > 0)?;
        Some(self.at(packed as usize % MOST_LANES)?.point(number))
    }

    /// Makes those that do not exist yet as they are reached.
    fn opening(
        &'static self,
        device: &'static Device,
        priority: i32,
    ) -> Result<impl Iterator<Item = Result<&'static Lane>>> {
        let class = usize::from(priority != 0);
        let slots = self.by_priority[class][..driver::get()?.connections].iter().zip(class * MOST_CONNECTIONS..);
        Ok(slots.map(move |(slot, index)| {
            let _growing = slot.get().is_none().then(|| self.growing.lock());
            slot.get_or_try_init(|| Lane::new(device, index, priority))
        }))
    }

    /// A lane for a queue whose unfinished work, if it has any, is in `own`.
    pub fn take(&'static self, device: &'static Device, priority: i32, own: Option<&'static Lane>) -> Result<Taken> {
        let taken = match self.take_idle(device, priority)? {
            Some(idle) => idle,
            None => {
                let lane = own.map_or_else(|| self.least_suspect(priority), Ok)?;
                (lane, lane.entry.lock())
            }
        };
        taken.0.taken_at.store(self.takings.fetch_add(1, Relaxed), Relaxed);
        Ok(taken)
    }

    fn take_idle(&'static self, device: &'static Device, priority: i32) -> Result<Option<Taken>> {
        let mut start = None;
        loop {
            for lane in self.opening(device, priority)? {
                let lane = lane?;
                // Asking HIP costs more than a new lane.
                if start.is_some() {
                    lane.end().is_finished()?;
                }
                if let Some(taken) = take_if_idle(lane) {
                    self.is_saturated.store(false, Relaxed);
                    return Ok(Some(taken));
                }
            }
            match start.map(|start: Instant| start.elapsed()) {
                None => start = Some(Instant::now()),
                Some(waited) if waited > PATIENCE || self.is_saturated.load(Relaxed) => {
                    self.is_saturated.store(true, Relaxed);
                    return Ok(None);
                }
                Some(waited) if waited < SPIN_TIME => std::thread::yield_now(),
                Some(waited) => std::thread::sleep(waited / 4),
            }
        }
    }

    /// The busy lanes take turns, but for those that wait and the one that was taken longest ago.
    fn least_suspect(&'static self, priority: i32) -> Result<&'static Lane> {
        let lanes = || self.by_priority[usize::from(priority != 0)].iter().map_while(OnceCell::get);
        let oldest = lanes().map(|lane| lane.taken_at.load(Relaxed)).min();
        let suspicion = |lane: &&'static Lane| {
            let taken_at = lane.taken_at.load(Relaxed);
            (!lane.point(lane.last_hold.load(Acquire)).is_known_finished(), Some(taken_at) == oldest, taken_at)
        };
        lanes().min_by_key(suspicion).ok_or_else(|| Code::UNKNOWN.into())
    }
}

pub(super) fn of_all_devices() -> impl Iterator<Item = &'static Lane> {
    driver::devices().iter().flat_map(|device| Lanes::of(device).all())
}

/// The reverse of [`Lane::number`].
pub fn lane_numbered(number: usize) -> Option<&'static Lane> {
    Lanes::of(driver::devices().get(number / MOST_LANES)?).at(number % MOST_LANES)
}

/// Comes before a call in which HIP makes streams of its own. They would leave later lanes no hardware queue.
pub fn open_all_lanes(device: &'static Device) -> Result {
    Lanes::of(device).opening(device, 0)?.try_for_each(|lane| lane.map(drop))
}

/// Ends all use of HIP, at exit.
pub fn close() {
    of_all_devices().for_each(|lane| drop(lane.end().ask()));
    hip::close(|deadline| {
        let is_busy =
            |lane: &'static Lane| lane.entry.try_lock_until(deadline).is_none() | !lane.end().is_known_finished();
        of_all_devices().filter(|lane| is_busy(lane)).count() > 0
    });
}
