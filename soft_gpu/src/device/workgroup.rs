//! A resident workgroup: its waves take turns on one thread, and meet at barriers.

use parking_lot::Mutex;

use super::dispatch::Dispatch;
use super::events::Failure;
use crate::config::CONFIG;
use crate::isa;
use crate::lower::batch::{self, LARGEST_BATCH, Runner, Status};
use crate::machine::fault::{Cause, Fault, Stop};
use crate::machine::memory::Memory;
use crate::machine::simd::variants;
use crate::machine::wave::{Extent, Slot, Wave};
use crate::machine::{GARBAGE, LANES, Row, row_of};

/// Register files outlive dispatches, since a small kernel runs faster than one can be allocated.
#[allow(clippy::vec_box)]
static SPARE_WAVES: Mutex<Vec<Box<Wave>>> = Mutex::new(Vec::new());

pub enum Outcome {
    Finished,
    Preempted,
    /// No wave can go on until something else happens.
    Waiting,
}

pub struct Workgroup {
    id: [u32; 3],
    size: [u32; 3],
    /// For each wave: the packed thread ids, and the lanes that exist.
    threads: Vec<(Row, u32)>,
    /// Waves start when their first turn comes, so that short ones share register files.
    started: usize,
    running: Vec<Runner>,
    #[allow(clippy::vec_box)]
    spare: Vec<Box<Wave>>,
    pub memory: Memory,
}

impl Workgroup {
    pub fn new(dispatch: &Dispatch) -> Workgroup {
        let memory = Memory::new(dispatch.device, dispatch.lds_bytes as usize, dispatch.scratch_bytes as usize);
        Workgroup {
            id: [0; 3],
            size: [0; 3],
            threads: Vec::new(),
            started: 0,
            running: Vec::new(),
            spare: Vec::new(),
            memory,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.running.is_empty() && self.started == self.threads.len()
    }

    pub fn begin(&mut self, dispatch: &Dispatch, number: u64) {
        (self.id, self.started) = (dispatch.workgroup_id(number), 0);
        let size = std::array::from_fn(|axis| {
            dispatch.block[axis].min(dispatch.grid[axis] - self.id[axis] * dispatch.block[axis])
        });
        if std::mem::replace(&mut self.size, size) != size {
            let count: u32 = size.iter().product();
            let wave = |first: u32| {
                let packed =
                    |[x, y, z]: [u32; 3]| (x | y << 10 | z << 20) & dispatch.kernel.descriptor.thread_id_mask();
                let id = |lane: usize| Some(first + lane as u32).filter(|&thread| thread < count);
                let ids = row_of(|lane| id(lane).map_or(GARBAGE[lane], |thread| packed(thread_id(size, thread))));
                (ids, u32::MAX >> (32 - (count - first).min(32)))
            };
            self.threads = (0..count).step_by(LANES).map(wave).collect();
        }
        self.memory.begin_workgroup();
    }

    fn start_waves(&mut self, dispatch: &Dispatch, count: usize) {
        static START: [unsafe fn(&mut Workgroup, &Dispatch, usize); 3] = variants!(S, (group: &mut Workgroup, dispatch: &Dispatch, count: usize) -> () {
            group.initialise(dispatch, count)
        });
        // SAFETY: the CPU has this extension.
        unsafe { START[CONFIG.simd as usize](self, dispatch, count) };
        let waves = self.spare.drain(self.spare.len() - count..);
        self.running.extend(Runner::at_entry(waves, &dispatch.kernel.program));
        self.started += count;
    }

    /// Makes the last `count` spare register files those of the next waves.
    #[inline(always)]
    fn initialise(&mut self, dispatch: &Dispatch, count: usize) {
        let (descriptor, program) = (&dispatch.kernel.descriptor, &dispatch.kernel.program);
        let (mut written, vgprs) = (program.written(), program.vgprs);
        while self.spare.len() < count {
            self.spare.push(SPARE_WAVES.lock().pop().unwrap_or_else(Wave::new));
            written = Extent::ALL;
        }
        let (user_sgprs, first_system) = (dispatch.user_sgprs, descriptor.user_sgprs() as u8);
        let wanted: [bool; 4] = std::array::from_fn(|index| descriptor.wants_system_sgpr(index));
        let ([x, y, z], all) = (self.id, self.threads.len() as u32);
        let first = self.spare.len() - count;
        for (wave, index) in self.spare[first..].iter_mut().zip(self.started as u32..) {
            let (ids, lanes) = &self.threads[index as usize];
            wave.reset(index, vgprs, written);
            *wave.row_mut(Slot::vector(0)) = *ids;
            wave.set_pair(Slot::EXEC, (*lanes).into());
            *wave.row_mut(Slot::scalar(0)) = user_sgprs;
            let (information, mut number) = (u32::from(index == 0) << 31 | index << 20 | all, first_system);
            for (value, wanted) in [x, y, z, information].into_iter().zip(wanted) {
                if wanted {
                    wave.set(Slot::scalar(number), value);
                    number += 1;
                }
            }
        }
    }

    /// Runs until the group ends or waits, or until `executed` reaches `limit`.
    /// `dispatch` must be the one that the group was made for.
    pub fn run(&mut self, dispatch: &Dispatch, executed: &mut u64, limit: u64) -> Result<Outcome, Failure> {
        let program = &dispatch.kernel.program;
        // A batch's registers should stay in the first-level cache.
        let batch_size = if program.vgprs > 64 { LARGEST_BATCH / 2 } else { LARGEST_BATCH };
        loop {
            let mut first = 0;
            while first < self.running.len() || self.started < self.threads.len() {
                let room = (first + batch_size).saturating_sub(self.running.len());
                if let count @ 1.. = room.min(self.threads.len() - self.started) {
                    self.start_waves(dispatch, count);
                }
                let end = self.running.len().min(first + batch_size);
                let alive = self.running.len() + self.threads.len() - self.started;
                // SAFETY: `start_waves` made the runners for this dispatch's program.
                let outcome =
                    unsafe { batch::run(program, &mut self.running[first..end], alive, &mut self.memory, executed) };
                outcome.map_err(|Stop| self.failure(dispatch))?;
                let before = self.running.len();
                let ended = self.running.extract_if(first..end, |runner| runner.status == Status::Ended);
                self.spare.extend(ended.map(|runner| runner.wave));
                first = end - (before - self.running.len());
            }
            if self.running.is_empty() {
                return Ok(Outcome::Finished);
            }
            if self.running.iter().all(|runner| runner.status == Status::AtBarrier) {
                self.running.iter_mut().for_each(|runner| runner.status = Status::Ready);
            } else if self.running.iter().all(|runner| runner.status != Status::Ready) {
                return Ok(Outcome::Waiting);
            }
            if *executed >= limit {
                return Ok(Outcome::Preempted);
            }
        }
    }

    #[cold]
    fn failure(&mut self, dispatch: &Dispatch) -> Failure {
        let unknown = Fault { cause: Cause::Other("unknown cause".into()), offset: 0, thread: 0 };
        let Fault { cause, offset, thread } = self.memory.fault.take().unwrap_or(unknown);
        let ([x, y, z], [block_x, block_y, block_z]) = (thread_id(self.size, thread), self.id);
        let program = &dispatch.kernel.program;
        let instruction = isa::decode(program.code().bytes.get(offset as usize..).unwrap_or_default());
        let instruction = instruction.map_or(String::new(), |instruction| format!(": {instruction}"));
        let kernel = &dispatch.kernel.name;
        let place = format!(
            "kernel `{kernel}`, block ({block_x}, {block_y}, {block_z}), thread ({x}, {y}, {z})\n  \
             at {offset:#x} in its code object{instruction}"
        );
        Failure { cause, place }
    }
}

fn thread_id([width, height, _]: [u32; 3], thread: u32) -> [u32; 3] {
    [thread % width, thread / width % height, thread / width / height]
}

impl Drop for Workgroup {
    fn drop(&mut self) {
        const MOST_SPARE: usize = 256;
        let mut spare = SPARE_WAVES.lock();
        let room = MOST_SPARE.saturating_sub(spare.len());
        spare.extend(self.spare.drain(..).take(room).map(|mut wave| {
            wave.scratch.clear();
            wave.scratch.shrink_to(256);
            wave
        }));
    }
}
