//! One numbered piece of a queue's work, while it is handed to HIP.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use hip_backend::hip;

use super::lane::Entry;
use super::lanes::Taken;
use super::{Point, Queue};
use crate::abi::error::Result;

/// It stands for the lane's HIP stream, which no other thread uses meanwhile.
pub struct Submission {
    pub point: Point,
    pub(super) entry: Entry<'static>,
}

impl Queue {
    /// Starts a submission after the queue's own earlier ones, and after nothing else.
    #[inline]
    pub(super) fn enter(&self) -> Result<Submission> {
        self.keep_lane().map_or_else(|| self.change_lane(), |taken| Ok(self.submission(taken)))
    }

    /// Its lane, if no other queue has used that since.
    #[inline]
    fn keep_lane(&self) -> Option<Taken> {
        let lane = self.tail().filter(|tail| tail.implies(tail.lane.end()))?.lane;
        let entry = lane.entry.lock();
        (self.tail.load(Acquire) == lane.end().packed()).then_some((lane, entry))
    }

    #[cold]
    fn change_lane(&self) -> Result<Submission> {
        let _alone = self.moving.lock();
        // Another thread may have found it a lane meanwhile.
        if let Some(taken) = self.keep_lane() {
            return Ok(self.submission(taken));
        }
        let tail = self.tail().filter(|tail| !matches!(tail.ask(), Ok(Some(true))));
        let event = tail.map(Point::event).transpose()?.flatten();
        let (lane, entry) =
            self.schedule.lanes.take(self.schedule.device, self.priority, tail.map(|tail| tail.lane))?;
        lane.mark(&entry, lane.end().number)?;
        if let (Some(tail), Some(event)) = (tail, event)
            && !std::ptr::eq(tail.lane, lane)
        {
            lane.hip.wait_for(&event)?;
        }
        Ok(self.submission((lane, entry)))
    }

    /// The point is published at once. Whoever wants an event for it needs the entry, and so waits for the submission.
    #[inline]
    fn submission(&self, (lane, entry): Taken) -> Submission {
        let point = lane.point(lane.end().number + 1);
        self.tail.store(point.packed(), Release);
        lane.submitted.store(point.number, Release);
        self.schedule.note(self.kind, point);
        Submission { point, entry }
    }
}

impl Submission {
    pub(super) fn wait_for(&self, point: Point, event: &hip::Event) -> Result {
        if !self.point.implies(point) {
            self.point.lane.hip.wait_for(event)?;
            if !point.lane.point(point.lane.last_hold.load(Acquire)).is_known_finished() {
                self.note_hold();
            }
        }
        Ok(())
    }

    /// Says that this waits for the host or for a value. Other queues then keep out of the lane if they can.
    pub fn note_hold(&self) {
        self.point.lane.last_hold.store(self.point.number, Release);
    }

    /// Ends it with an event that has the time.
    pub fn end_timed(self) -> Result<(Point, Arc<hip::Event>)> {
        Ok((self.point, self.point.lane.record(self.point.number, true)?))
    }

    /// Ends one whose last call has waited for the stream.
    pub fn end_finished(self) {
        self.point.lane.note_finished(self.point.number);
    }
}

impl Deref for Submission {
    type Target = hip::Stream;

    #[inline]
    fn deref(&self) -> &hip::Stream {
        &self.point.lane.hip
    }
}
