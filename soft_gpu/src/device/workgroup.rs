//! A resident workgroup: its waves take turns on one thread, and meet at barriers.

use parking_lot::Mutex;

use super::dispatch::Dispatch;
use super::events::Failure;
use crate::config::CONFIG;
use crate::isa;
use crate::lower::program::{Pause, Position};
use crate::machine::fault::{Cause, Fault};
use crate::machine::memory::Memory;
use crate::machine::simd::variants;
use crate::machine::wave::{Slot, Wave};
use crate::machine::{GARBAGE, LANES, Row, row_of};

/// Instructions that a wave runs before its neighbours get a turn.
const TURN: u64 = 8192;

/// Register files outlive dispatches, since a small kernel runs faster than one can be allocated.
#[allow(clippy::vec_box)]
static SPARE_WAVES: Mutex<Vec<Box<Wave>>> = Mutex::new(Vec::new());

struct Running {
    wave: Box<Wave>,
    position: Position,
    at_barrier: bool,
}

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
    /// Waves start when their first turn comes, so that short ones share one register file.
    started: usize,
    running: Vec<Running>,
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
                let packed = |[x, y, z]: [u32; 3]| x | y << 10 | z << 20;
                let id = |lane: usize| Some(first + lane as u32).filter(|&thread| thread < count);
                let ids = row_of(|lane| id(lane).map_or(GARBAGE[lane], |thread| packed(thread_id(size, thread))));
                (ids, u32::MAX >> (32 - (count - first).min(32)))
            };
            self.threads = (0..count).step_by(LANES).map(wave).collect();
        }
        self.memory.begin_workgroup();
    }

    fn start_wave(&mut self, dispatch: &Dispatch) {
        let mut wave = self.spare.pop().or_else(|| SPARE_WAVES.lock().pop()).unwrap_or_else(Wave::new);
        let start = variants!(S, (wave: &mut Wave, group: &Workgroup, dispatch: &Dispatch) -> () { group.initialise(wave, dispatch) });
        // SAFETY: the CPU has this extension.
        unsafe { start[CONFIG.simd as usize](&mut wave, self, dispatch) };
        self.running.push(Running { wave, position: dispatch.kernel.program.entry(), at_barrier: false });
        self.started += 1;
    }

    #[inline(always)]
    fn initialise(&self, wave: &mut Wave, dispatch: &Dispatch) {
        let (descriptor, index, (ids, lanes)) =
            (&dispatch.kernel.descriptor, self.started as u32, &self.threads[self.started]);
        wave.reset(index, dispatch.kernel.program.vgprs);
        *wave.row_mut(Slot::vector(0)) = *ids;
        wave.set_pair(Slot::EXEC, (*lanes).into());
        for (number, &value) in (0..).zip(&dispatch.user_sgprs) {
            wave.set(Slot::scalar(number), value);
        }
        let information = u32::from(index == 0) << 31 | index << 20 | self.threads.len() as u32;
        let system = [self.id[0], self.id[1], self.id[2], information].into_iter().enumerate();
        let wanted = system.filter(|&(index, _)| descriptor.wants_system_sgpr(index));
        for (number, (_, value)) in (descriptor.user_sgprs() as u8..).zip(wanted) {
            wave.set(Slot::scalar(number), value);
        }
    }

    /// Runs until the group ends or waits, or until `executed` reaches `limit`.
    /// `dispatch` must be the one that the group was made for.
    pub fn run(&mut self, dispatch: &Dispatch, executed: &mut u64, limit: u64) -> Result<Outcome, Failure> {
        loop {
            let (mut index, mut busy) = (0, false);
            while index < self.running.len() || self.started < self.threads.len() {
                if index == self.running.len() {
                    self.start_wave(dispatch);
                }
                let Running { wave, position, at_barrier } = &mut self.running[index];
                if !*at_barrier {
                    // SAFETY: `start_wave` took the position from this dispatch's program.
                    match unsafe { dispatch.kernel.program.run(position, wave, &mut self.memory, TURN, executed) } {
                        Pause::Preempted => busy = true,
                        Pause::Waiting => {}
                        Pause::Barrier => *at_barrier = true,
                        Pause::Ended => {
                            self.spare.push(self.running.remove(index).wave);
                            continue;
                        }
                        Pause::Faulted => return Err(self.failure(dispatch, index)),
                    }
                }
                index += 1;
            }
            if self.running.is_empty() {
                return Ok(Outcome::Finished);
            }
            if self.running.iter().all(|running| running.at_barrier) {
                self.running.iter_mut().for_each(|running| running.at_barrier = false);
            } else if !busy {
                return Ok(Outcome::Waiting);
            }
            if *executed >= limit {
                return Ok(Outcome::Preempted);
            }
        }
    }

    #[cold]
    fn failure(&mut self, dispatch: &Dispatch, index: usize) -> Failure {
        let (wave, program) = (&self.running[index].wave, &dispatch.kernel.program);
        let unknown = Fault { cause: Cause::Other("unknown cause".into()), offset: program.entry_offset(), lane: None };
        let Fault { cause, offset, lane } = self.memory.fault.take().unwrap_or(unknown);
        let lane = lane.unwrap_or(wave.get(Slot::EXEC).trailing_zeros() as usize % LANES);
        let ([x, y, z], [block_x, block_y, block_z]) = (thread_id(self.size, wave.index * 32 + lane as u32), self.id);
        let instruction = isa::decode(program.code().bytes.get(offset as usize..).unwrap_or_default());
        let instruction = instruction.map_or(String::new(), |instruction| format!(": {}", instruction.name()));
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
