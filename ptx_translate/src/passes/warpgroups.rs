//! Makes `wgmma.wait_group` wait for all four warps of its warpgroup.
//!
//! A warp's share of a product is complete at once, but the others may not have read their factors yet, and programs
//! let one thread release those for the whole warpgroup. So each warp publishes how many groups it has committed.
//!
//! A kernel may fill its shared memory, and a producer warp never comes to the hardware's barrier. The counts are
//! therefore in a table in the code object, of which each resident block claims a row.

use std::mem::offset_of;

use super::barriers::hardware_barrier;
use crate::abi::Trailer;
use crate::ir::intrinsic::*;
use crate::ir::*;

const WARPS_IN_GROUP: u32 = 4;
/// The largest RDNA GPU holds 768 warpgroups. A block that finds no free row waits for one.
const ROWS: u32 = 1024;
/// A word for each warp that a block can have.
const ROW_BYTES: u32 = 128;
const NO_ROW: u32 = u32::MAX;
/// More groups than a warp is ever ahead of another.
const FAR_AHEAD: u32 = 1 << 30;
const RELAXED: AccessKind = AccessKind::Atomic(Order::Relaxed, Scope::Block);

const COMMIT: Op = Op::Collective(Collective::CommitProducts);
const WAIT: Op = Op::Collective(Collective::AwaitProducts);

/// Removes each wait after which the whole block meets before any factor can change, and the commits if none is left.
pub fn remove_needless_waits(module: &mut Module) {
    for id in module.functions.handles() {
        let function = &mut module.functions[id];
        if function.contains(|op| op == WAIT) {
            let needless = needless_waits(function, id == FunctionId::KERNEL);
            function.blocks.items_mut().for_each(|block| block.nodes.retain(|value| !needless.contains(value)));
        }
    }
    if !has_waits(module) {
        for Function { blocks, nodes, .. } in module.functions.items_mut() {
            blocks.items_mut().for_each(|block| block.nodes.retain(|&value| nodes[value].op != COMMIT));
        }
    }
}

fn has_waits(module: &Module) -> bool {
    module.functions.items().any(|function| function.contains(|op| op == WAIT))
}

/// True if a node may overwrite a factor or let another thread do so, and false if the whole block meets there.
fn endangers_factors(function: &Function, value: Value) -> Option<bool> {
    let node = &function.nodes[value];
    match node.op {
        Op::Collective(Collective::Barrier | Collective::BarrierCount) => {
            Some(function.constant(node.operands[2]) != Some(0))
        }
        Op::Collective(Collective::BarrierArrive) | Op::Atomic(..) | Op::CompareExchange(..) | Op::Call(_) => {
            Some(true)
        }
        Op::Fence(_, scope) if scope != Scope::Warp => Some(true),
        Op::Store(access) if access.kind.is_coherent() => Some(true),
        Op::Store(_) | Op::StoreSums => {
            matches!(function.nodes[node.operands[0]].ty.space(), Some(Space::Shared | Space::Generic)).then_some(true)
        }
        _ => None,
    }
}

fn needless_waits(function: &Function, is_kernel: bool) -> Vec<Value> {
    let cfg = Cfg::new(function);
    // Whether factors are in danger from the start of a block on. That spreads backwards until nothing changes.
    let mut is_dangerous = function.blocks.table(false);
    loop {
        let (mut needless, mut has_changed) = (Vec::new(), false);
        for &block in cfg.order.iter().rev() {
            let BlockData { nodes, terminator, .. } = &function.blocks[block];
            let mut danger = (terminator.kind == TerminatorKind::Return && !is_kernel)
                || terminator.successors().any(|next| is_dangerous[next]);
            for &value in nodes.iter().rev() {
                danger = endangers_factors(function, value).unwrap_or(danger);
                needless.extend((function.nodes[value].op == WAIT && !danger).then_some(value));
            }
            has_changed |= std::mem::replace(&mut is_dangerous[block], danger) != danger;
        }
        if !has_changed {
            return needless;
        }
    }
}

struct Table {
    /// For each row, the threads of its block that have not ended.
    holders: Global,
    counts: Global,
}

pub fn run(module: &mut Module) {
    if !has_waits(module) {
        return;
    }
    let mut zeros = |name: &str, row_bytes: u32| {
        let layout = Layout { size: (ROWS * row_bytes).into(), align: ROW_BYTES };
        module.globals.push(GlobalData { name: name.into(), layout, kind: GlobalKind::Zeros })
    };
    let table = Table { holders: zeros("row_holders", 4), counts: zeros("committed_groups", ROW_BYTES) };
    let is_concerned = |op| op == COMMIT || op == WAIT || op == Op::Intrinsic(END_WAVE);
    for function in module.functions.items_mut().filter(|function| function.contains(is_concerned)) {
        function.rewrite(|b, _, node| table.expand(b, node));
    }

    let trailer = module.trailer_offset();
    let kernel = &mut module.functions[FunctionId::KERNEL];
    kernel.prepend(|b| table.enter(b, trailer));
    for block in kernel.blocks.handles() {
        if kernel.blocks[block].terminator.kind == TerminatorKind::Return {
            let b = Builder::new(kernel);
            b.switch_to(block);
            with_row(&b, |own| {
                let holders = table.holders_of(&b, b.lshr(own, ROW_BYTES.ilog2()));
                b.atomic(AtomicOp::ADD, holders, b.word(-1), Order::Release, Scope::Device);
            });
            b.leave(TerminatorKind::Return, None);
        }
    }
}

fn state(b: &Builder, word: ThreadState) -> Value {
    b.load(b.thread_state(word), I32, AccessKind::Plain)
}

/// `body` is given the offset of this warp's count.
fn with_row(b: &Builder, body: impl FnOnce(Value)) {
    let own = state(b, ThreadState::CountOffset);
    b.when(b.ne(own, NO_ROW), || body(own));
}

impl Table {
    fn holders_of(&self, b: &Builder, row: Value) -> Value {
        b.offset(b.emit(Op::Global(self.holders), Type::pointer(Space::Global), &[]), b.shl(row, 2))
    }

    fn count_at(&self, b: &Builder, offset: Value) -> Value {
        b.offset(b.emit(Op::Global(self.counts), Type::pointer(Space::Global), &[]), offset)
    }

    fn expand(&self, b: &Builder, node: &Node) -> Option<Value> {
        match node.op {
            COMMIT => self.advance(b, 1),
            WAIT => self.wait(b, node.operands[1]),
            // Nobody waits for a warp that has trapped.
            Op::Intrinsic(intrinsic) if intrinsic == END_WAVE => {
                self.advance(b, FAR_AHEAD);
                return None;
            }
            _ => return None,
        }
        Some(b.undefined(VOID))
    }

    fn advance(&self, b: &Builder, groups: u32) {
        let count = b.add(state(b, ThreadState::CommittedGroups), groups);
        b.store(b.thread_state(ThreadState::CommittedGroups), count, AccessKind::Plain);
        with_row(b, |own| b.store(self.count_at(b, own), count, AccessKind::Atomic(Order::Release, Scope::Block)));
    }

    /// Each lane watches one of the four warps.
    fn wait(&self, b: &Builder, pending: Value) {
        const GROUP_BYTES: u32 = 4 * WARPS_IN_GROUP;
        let (count, pending) = (state(b, ThreadState::CommittedGroups), b.min(pending, FAR_AHEAD, false));
        with_row(b, |own| {
            let watched = b.or(b.and(own, !(GROUP_BYTES - 1)), b.and(b.shl(b.lane(), 2), GROUP_BYTES - 1));
            b.repeat([], |[]| {
                let lead = b.sub(count, b.load(self.count_at(b, watched), I32, RELAXED));
                let is_waiting = b.ne(b.ballot(b.sgt(lead, pending)), 0);
                b.when(is_waiting, || b.pause());
                (is_waiting, [])
            });
        });
        b.fence(Order::Acquire, Scope::Block);
    }

    /// A block without a warpgroup or without shared memory can make no product, and needs no row.
    fn enter(&self, b: &Builder, trailer: usize) {
        let dynamic = b.offset(b.arguments(), trailer + offset_of!(Trailer, dynamic_shared_bytes));
        let shared_bytes = b.add(b.call(STATIC_SHARED_BYTES, I32, &[]), b.load(dynamic, I32, AccessKind::Invariant));
        let (thread, threads) = (b.thread_in_block(), b.threads_in_block());
        let needs_row = b.and(b.ugt(shared_bytes, 3), b.ugt(threads, WARPS_IN_GROUP * WARP_SIZE - 1));
        let with_new_row = || {
            // The program has not begun, so its shared memory can carry the row's number to the other threads.
            let message = b.pointer(b.emit(Op::HiddenConstant(0), I32, &[]), Space::Shared);
            b.when(b.eq(thread, 0), || b.store(message, self.claim_row(b, threads, trailer), RELAXED));
            hardware_barrier(b);
            let row = b.load(message, I32, RELAXED);
            let own = b.add(b.mul(row, ROW_BYTES), b.shl(b.lshr(thread, WARP_SIZE.ilog2()), 2));
            let has_row = b.ne(row, NO_ROW);
            b.when(has_row, || b.store(self.count_at(b, own), b.word(0), RELAXED));
            hardware_barrier(b);
            b.select(has_row, own, b.word(NO_ROW))
        };
        let own = b.choose(needs_row, with_new_row, || b.word(NO_ROW));
        b.store(b.thread_state(ThreadState::CountOffset), own, AccessKind::Plain);
        b.store(b.thread_state(ThreadState::CommittedGroups), b.word(0), AccessKind::Plain);
    }

    /// A block that traps keeps its row. The launch has then failed, so the blocks after it run without one.
    fn claim_row(&self, b: &Builder, threads: Value, trailer: usize) -> Value {
        let status = b.load(b.offset(b.arguments(), trailer + offset_of!(Trailer, status)), I64, AccessKind::Invariant);
        let status = b.pointer(status, Space::Global);
        let [row] = b.repeat([b.linear(Builder::block_id, Builder::grid_size)], |[previous]| {
            let row = b.and(b.add(previous, 1), ROWS - 1);
            let claim = Op::CompareExchange(Order::Acquire, Scope::Device);
            let is_taken = b.ne(b.emit(claim, I32, &[self.holders_of(b, row), b.word(0), threads]), 0);
            let reported = || b.load(status, I32, AccessKind::Atomic(Order::Relaxed, Scope::System));
            let fault = b.choose(is_taken, reported, || b.word(0));
            (b.and(is_taken, b.eq(fault, 0)), [b.select(b.eq(fault, 0), row, b.word(NO_ROW))])
        });
        row
    }
}
