//! Turns a block's barriers into the hardware's one barrier, or into counters in shared memory.
//!
//! The hardware barrier waits for every wave that has not ended, so it serves each PTX barrier that is never given a
//! thread count. Any other has a word of shared memory: its phase in the high half, and its arrived warps in the low.

use crate::ir::intrinsic::*;
use crate::ir::*;

/// PTX has barriers 0 to 15. The cluster's comes after them, and then the count of the warps that have not ended.
const CLUSTER_BARRIER: u32 = 16;
const LIVE_WARPS: u32 = 17;
const PHASE: u32 = 1 << 16;
const NO_PHASE: u32 = 1;
const RELAXED: AccessKind = AccessKind::Atomic(Order::Relaxed, Scope::Block);

#[derive(Default)]
struct Needs {
    /// A bit for each barrier that needs a counter.
    counted: u32,
    /// A bit for each barrier that some instruction uses without a thread count.
    whole_block: u32,
    /// A bit for each barrier that counts predicates.
    summed: u32,
}

struct Barriers {
    needs: Needs,
    counters: Option<Global>,
    sums: Option<Global>,
}

pub fn run(module: &mut Module) {
    let needs = survey(module);
    let mut words = |name: &str, count: u32| {
        let layout = Layout { size: 4 * u64::from(count), align: 4 };
        module.globals.push(GlobalData { name: name.into(), layout, kind: GlobalKind::Shared })
    };
    let counters = (needs.counted != 0).then(|| words("barrier_counters", LIVE_WARPS + 1));
    let sums = (needs.summed != 0).then(|| words("barrier_sums", needs.summed.ilog2() + 1));
    let barriers = Barriers { needs, counters, sums };
    for function in module
        .functions
        .items_mut()
        .filter(|f| f.contains(|op| matches!(op, Op::Collective(_)) || op == Op::Intrinsic(END_WAVE)))
    {
        function.rewrite(|b, _, node| barriers.expand(b, node));
    }
    if counters.is_some() {
        let kernel = &mut module.functions[FunctionId::KERNEL];
        kernel.prepend(|b| barriers.initialize(b));
        if barriers.needs.counted & barriers.needs.whole_block != 0 {
            barriers.count_ended_warps(kernel);
        }
    }
}

fn possible_ids(constant: Option<u64>) -> u32 {
    constant.map_or((1 << CLUSTER_BARRIER) - 1, |id| 1 << (id % u64::from(CLUSTER_BARRIER)))
}

fn survey(module: &Module) -> Needs {
    let mut needs = Needs::default();
    for function in module.functions.items() {
        for node in function.placed() {
            match (node.op, &node.operands[..]) {
                (Op::Collective(Collective::ClusterArrive | Collective::ClusterWait), _) => {
                    needs.counted |= 1 << CLUSTER_BARRIER;
                    needs.whole_block |= 1 << CLUSTER_BARRIER;
                }
                (
                    Op::Collective(kind @ (Collective::Barrier | Collective::BarrierArrive | Collective::BarrierCount)),
                    &[_, id, threads, ..],
                ) => {
                    let (ids, threads) = (possible_ids(function.constant(id)), function.constant(threads));
                    needs.counted |= if threads != Some(0) || kind == Collective::BarrierArrive { ids } else { 0 };
                    needs.whole_block |= if threads.unwrap_or(0) == 0 { ids } else { 0 };
                    needs.summed |= if kind == Collective::BarrierCount { ids } else { 0 };
                }
                _ => {}
            }
        }
    }
    // A barrier whose number is computed must meet the same barrier named by a constant.
    if needs.counted & possible_ids(None) != 0 && needs.whole_block & possible_ids(None) == possible_ids(None) {
        needs.counted |= possible_ids(None);
    }
    needs
}

fn word(b: &Builder, array: Option<Global>, index: impl IntoValue) -> Value {
    let base = b.emit(array.map_or(Op::Undefined, Op::Global), Type::pointer(Space::Shared), &[]);
    b.offset(base, b.shl(b.word(index), 2))
}

pub fn hardware_barrier(b: &Builder) {
    b.fence(Order::Release, Scope::Block);
    b.call(BLOCK_BARRIER, VOID, &[]);
    b.fence(Order::Acquire, Scope::Block);
}

/// Runs `body` in one lane, and gives its result to all.
fn once_per_warp(b: &Builder, body: impl FnOnce() -> Value) -> Value {
    let first = b.total(TRAILING_ZEROS, b.active_lanes());
    let result = b.choose(b.eq(b.lane(), first), body, || b.word(0));
    b.read_lane(result, first)
}

impl Barriers {
    fn expand(&self, b: &Builder, node: &Node) -> Option<Value> {
        if node.op == Op::Intrinsic(END_WAVE) && self.counters.is_some() {
            // A trap tells the waves that wait at a counter to end too.
            b.store(word(b, self.counters, LIVE_WARPS), b.word(0), RELAXED);
        }
        let Op::Collective(collective) = node.op else { return None };
        let number = |id| b.and(id, CLUSTER_BARRIER - 1);
        let (cluster, all) = (b.word(CLUSTER_BARRIER), b.word(0));
        match (collective, &node.operands[..]) {
            (Collective::Barrier, &[_, id, threads]) => self.synchronize(b, number(id), threads),
            (Collective::BarrierArrive, &[_, id, threads]) => _ = self.arrive(b, number(id), threads),
            (Collective::BarrierCount, &[_, id, threads, condition]) => {
                return Some(self.count(b, number(id), threads, condition));
            }
            (Collective::ClusterArrive, _) => {
                b.store(b.thread_state(ThreadState::ClusterPhase), self.arrive(b, cluster, all), AccessKind::Plain);
            }
            (Collective::ClusterWait, _) => self.wait_for_cluster(b),
            _ => return None,
        }
        Some(all)
    }

    fn synchronize(&self, b: &Builder, id: Value, threads: Value) {
        if self.needs.counted & possible_ids(b.as_constant(id)) == 0 {
            hardware_barrier(b);
        } else {
            self.wait(b, id, threads, self.arrive(b, id, threads));
        }
    }

    /// The sum is never reset: each thread takes the difference that this round made.
    fn count(&self, b: &Builder, id: Value, threads: Value, condition: Value) -> Value {
        let sum = word(b, self.sums, id);
        let before = b.load(sum, I32, RELAXED);
        self.synchronize(b, id, threads);
        let votes = b.unary(POPCOUNT, b.ballot(condition));
        b.when(b.is_first_lane(), || b.atomic(AtomicOp::ADD, sum, votes, Order::Relaxed, Scope::Block));
        self.synchronize(b, id, threads);
        b.sub(b.load(sum, I32, RELAXED), before)
    }

    /// `state`, or the start of the next phase if all its warps have arrived.
    fn completed(&self, b: &Builder, state: Value, threads: Value) -> Value {
        let live = || b.load(word(b, self.counters, LIVE_WARPS), I32, RELAXED);
        let expected = b.choose(b.eq(threads, 0), live, || b.lshr(b.add(threads, WARP_SIZE - 1), WARP_SIZE.ilog2()));
        b.select(b.ult(b.and(state, PHASE - 1), expected), state, b.add(b.and(state, !(PHASE - 1)), PHASE))
    }

    /// Gives the phase in which the warp arrived.
    fn arrive(&self, b: &Builder, id: Value, threads: Value) -> Value {
        b.fence(Order::Release, Scope::Block);
        let old = once_per_warp(b, || {
            let arrive = |state| self.completed(b, b.add(state, 1), threads);
            b.update_atomically(word(b, self.counters, id), I32, (Order::AcquireRelease, Scope::Block), arrive)
        });
        b.and(old, !(PHASE - 1))
    }

    fn wait(&self, b: &Builder, id: Value, threads: Value, phase: Value) {
        let counter = word(b, self.counters, id);
        b.repeat([], |[]| {
            let state = b.load(counter, I32, RELAXED);
            let is_waiting = b.eq(b.and(state, !(PHASE - 1)), phase);
            b.when(is_waiting, || {
                // The last warp that was missing may have ended instead.
                if b.as_constant(threads).unwrap_or(0) == 0 {
                    let next = self.completed(b, state, threads);
                    let complete = Op::CompareExchange(Order::Relaxed, Scope::Block);
                    b.when(b.ne(next, state), || b.emit(complete, I32, &[counter, state, next]));
                }
                b.when(b.slt(b.load(word(b, self.counters, LIVE_WARPS), I32, RELAXED), 1), || {
                    b.call(END_WAVE, VOID, &[])
                });
                b.pause();
            });
            (is_waiting, [])
        });
        b.fence(Order::Acquire, Scope::Block);
    }

    fn wait_for_cluster(&self, b: &Builder) {
        let phase = b.load(b.thread_state(ThreadState::ClusterPhase), I32, AccessKind::Plain);
        self.wait(b, b.word(CLUSTER_BARRIER), b.word(0), phase);
    }

    fn initialize(&self, b: &Builder) {
        b.when(b.eq(b.thread_in_block(), 0), || {
            for id in (0..LIVE_WARPS).filter(|id| self.needs.counted >> id & 1 == 1) {
                b.store(word(b, self.counters, id), b.word(0), RELAXED);
            }
            b.store(word(b, self.counters, LIVE_WARPS), b.warps_in_block(), RELAXED);
        });
        if self.needs.counted >> CLUSTER_BARRIER & 1 == 1 {
            b.store(b.thread_state(ThreadState::ClusterPhase), b.word(NO_PHASE), AccessKind::Plain);
        }
        hardware_barrier(b);
    }

    /// All lanes leave through one block, so that each warp is counted once.
    fn count_ended_warps(&self, kernel: &mut Function) {
        let last = kernel.blocks.push(BlockData::default());
        for block in kernel.blocks.items_mut().filter(|block| block.terminator.kind == TerminatorKind::Return) {
            block.terminator = Terminator::jump(last);
        }
        let b = Builder::new(kernel);
        b.switch_to(last);
        // A warp must not count both as arrived and as ended.
        if self.needs.counted >> CLUSTER_BARRIER & 1 == 1 {
            self.wait_for_cluster(&b);
        }
        let live = word(&b, self.counters, LIVE_WARPS);
        b.when(b.is_first_lane(), || b.atomic(AtomicOp::ADD, live, b.word(-1), Order::Release, Scope::Block));
        b.leave(TerminatorKind::Return, None);
    }
}
