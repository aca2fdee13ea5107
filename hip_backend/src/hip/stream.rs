//! Streams, events, and the work other than kernels that a stream can take.
//!
//! Nothing here waits for the GPU, since a faulted queue would never finish. Callers poll.

use std::ffi::c_void;

use parking_lot::Mutex;

use super::shutdown::{is_abandoned, note_null_stream};
use super::{Device, Fault, Result, call, faults, ffi, query, release};

#[derive(Debug)]
pub struct Stream {
    handle: ffi::Handle,
    device: Device,
    /// Whether it is blocking, and its priority.
    kind: (bool, i32),
}

/// Streams are reused and never destroyed. HIP 6 reaches a destroyed stream through its events and through
/// another thread's work in the null stream, and crashes.
static SPARE_STREAMS: Mutex<Vec<Stream>> = Mutex::new(Vec::new());

/// The start of a run of rows, and the bytes from one row to the next.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    pub address: u64,
    pub pitch: u64,
}

/// The size of an element in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

fn readiness(status: Result<()>) -> Result<bool> {
    match status {
        Err(error) if error.code == ffi::ERROR_NOT_READY => Ok(false),
        // HIP 7 reports a queue's error in this way, as does HIP on Windows.
        Err(error) if ffi::ERRORS_OF_KERNELS.contains(&error.code) => {
            faults::record(Fault::reported_as(error.code));
            Ok(false)
        }
        other => other.map(|()| true),
    }
}

impl Stream {
    /// The stream that waits for every blocking stream of its device, and that they wait for.
    pub fn null(device: Device) -> Self {
        Self { handle: 0, device, kind: (true, 0) }
    }

    pub fn new(device: Device, blocking: bool, priority: i32) -> Result<Self> {
        let kind = (blocking, priority);
        if let Some(spare) =
            SPARE_STREAMS.lock().extract_if(.., |spare| spare.device == device && spare.kind == kind).next()
        {
            return Ok(spare);
        }
        device.select()?;
        let flags = if blocking { 0 } else { ffi::STREAM_NON_BLOCKING };
        // SAFETY: the result goes to a local.
        Ok(Self { handle: unsafe { query!(hipStreamCreateWithPriority(flags, priority)) }?, device, kind })
    }

    #[inline]
    pub(super) fn selected(&self) -> Result<ffi::Handle> {
        if self.handle == 0 {
            note_null_stream(self.device);
        }
        self.device.select().map(|()| self.handle)
    }

    pub fn is_idle(&self) -> Result<bool> {
        let stream = self.selected()?;
        // SAFETY: the stream is live.
        readiness(unsafe { call!(hipStreamQuery(stream)) })
    }

    /// An event that completes with all work so far.
    pub fn mark(&self, timed: bool) -> Result<Event> {
        let stream = self.selected()?;
        // SAFETY: the stream is live, and the event is new.
        unsafe {
            let event = Event(query!(hipEventCreateWithFlags(if timed { 0 } else { ffi::EVENT_DISABLE_TIMING }))?);
            call!(hipEventRecord(event.0, stream)).map(|()| event)
        }
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let stream = self.selected()?;
        // SAFETY: both are live.
        unsafe { call!(hipStreamWaitEvent(stream, event.0, 0)) }
    }

    /// Runs `function` on a thread of HIP's. Later work waits for it.
    pub fn call<F: FnOnce() + Send + 'static>(&self, function: F) -> Result<()> {
        unsafe extern "C" fn run<F: FnOnce()>(function: *mut c_void) {
            // SAFETY: HIP passes the box from below, once.
            unsafe { Box::from_raw(function.cast::<F>())() }
        }
        let stream = self.selected()?;
        // SAFETY: the stream is live, and `run` takes the box over.
        unsafe { call!(hipLaunchHostFunc(stream, run::<F>, Box::into_raw(Box::new(function)).cast())) }
    }

    /// Blocks until earlier work is done if either side is pageable host memory.
    ///
    /// # Safety
    /// Both ranges must stay valid until the copy is done.
    pub unsafe fn copy(&self, to: Rows, from: Rows, row_bytes: u64, rows: u64) -> Result<()> {
        let (stream, kind) = (self.selected()?, ffi::COPY_DEFAULT);
        // SAFETY: the caller vouches for the ranges.
        unsafe {
            if rows == 1 || (to.pitch == row_bytes && from.pitch == row_bytes) {
                call!(hipMemcpyAsync(to.address, from.address, row_bytes * rows, kind, stream))
            } else {
                call!(hipMemcpy2DAsync(to.address, to.pitch, from.address, from.pitch, row_bytes, rows, kind, stream))
            }
        }
    }

    /// Stores `value` in `count` elements of each row. Elements have at most four bytes.
    ///
    /// # Safety
    /// The range must stay valid until the fill is done.
    pub unsafe fn fill(&self, to: Rows, value: u32, width: Width, count: u64, rows: u64) -> Result<()> {
        let stream = self.selected()?;
        let (count, rows) = if to.pitch == count * width as u64 { (count * rows, 1) } else { (count, rows) };
        // SAFETY: the caller vouches for the range.
        unsafe {
            if width == Width::One && rows > 1 {
                return call!(hipMemset2DAsync(to.address, to.pitch, value, count, rows, stream));
            }
            (0..rows).map(|row| to.address + row * to.pitch).try_for_each(|address| match width {
                Width::One => call!(hipMemsetD8Async(address, value as u8, count, stream)),
                Width::Two => call!(hipMemsetD16Async(address, value as u16, count, stream)),
                Width::Four | Width::Eight => call!(hipMemsetD32Async(address, value, count, stream)),
            })
        }
    }

    /// # Safety
    /// The address must stay valid until the write is done.
    pub unsafe fn write_value(&self, address: u64, value: u64, width: Width) -> Result<()> {
        let stream = self.selected()?;
        // SAFETY: the caller vouches for the address.
        unsafe {
            match width {
                Width::Eight => call!(hipStreamWriteValue64(stream, address, value, 0)),
                _ => call!(hipStreamWriteValue32(stream, address, value as u32, 0)),
            }
        }
    }

    /// `condition` is 0 for at least (unsigned), 1 for equal, 2 for a common bit and 3 for a bit in neither.
    ///
    /// # Safety
    /// The address must stay valid until the wait is over.
    pub unsafe fn wait_for_value(&self, address: u64, value: u64, width: Width, condition: u32) -> Result<()> {
        let stream = self.selected()?;
        // SAFETY: the caller vouches for the address.
        unsafe {
            match width {
                Width::Eight => call!(hipStreamWaitValue64(stream, address, value, condition, u64::MAX)),
                _ => call!(hipStreamWaitValue32(stream, address, value as u32, condition, u32::MAX)),
            }
        }
    }
}

/// Drop a stream only when it is idle, or its next user will wait for its work.
impl Drop for Stream {
    fn drop(&mut self) {
        if self.handle != 0 && !is_abandoned() {
            SPARE_STREAMS.lock().push(Self { ..*self });
        }
    }
}

/// A point in a stream. It is recorded once, when it is made.
#[derive(Debug)]
pub struct Event(ffi::Handle);

impl Event {
    pub fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is live.
        readiness(unsafe { call!(hipEventQuery(self.0)) })
    }

    pub fn milliseconds_since(&self, start: &Event) -> Result<f32> {
        // SAFETY: both are live, and the result goes to a local.
        unsafe { query!(hipEventElapsedTime(start.0, self.0)) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner. HIP keeps what pending work still needs.
        unsafe { release!(hipEventDestroy(self.0)) }
    }
}
