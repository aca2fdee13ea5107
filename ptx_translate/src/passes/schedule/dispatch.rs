//! Gives a function a loop in which every lane has a turn in each round.
//!
//! A lane ends its turn at the header of a waiting loop, at a collective, or when it returns. Between rounds the
//! wave is together. It then carries out each collective whose members have all come, wherever they came from.
//!
//! As little as possible is in the loop, since LLVM keeps in registers whatever it can compute ahead of one. The first
//! turn runs before it, and what follows the warp's final reconvergence runs after it, each in a copy of the blocks that it
//! needs. If no loop waits, the first turn goes on past each collective whose members are all there already, so a warp
//! that does not split never reaches the loop.

use rustc_hash::{FxHashMap, FxHashSet};

use super::frame::Frame;
use super::region;
use super::stops::{FIRST_KIND, NOTHING, RETURNED, Stop, Stops};
use crate::ir::*;
use crate::passes::{cleanup, ssa};

/// Each check for a collective's members is a way out of the first turn, and LLVM keeps every way's values apart. Its
/// time and the registers then grow faster than the code.
const MOST_CHECKS: usize = 24;

struct Dispatcher {
    stops: Stops,
    /// The kinds of collectives that are carried out in the loop, and after it.
    inner_kinds: Vec<u32>,
    final_kinds: Vec<u32>,
    awaited: Variable,
    /// The final kind at which a lane waits. Until the loop ends it counts as returned.
    awaited_finally: Variable,
    /// An index into `continuations`.
    resume: Variable,
    /// The lanes that entered the function.
    entered: Variable,
    result: Option<Variable>,
    /// Each with whether it is final.
    continuations: Vec<(Block, bool)>,
    indices: FxHashMap<(Block, bool), usize>,
    /// Each place where a turn ends, and the index of its continuation.
    departures: Vec<(Block, usize)>,
}

/// Turns end at `headers` and `collectives`. `is_waiting` tells whether some of those loops wait for other lanes.
pub fn install(function: &mut Function, headers: &[Block], collectives: &FxHashSet<Value>, is_waiting: bool) {
    let entry = std::mem::take(&mut function.blocks[Block::ENTRY]);
    let start = function.blocks.push(entry);
    function.blocks[Block::ENTRY].terminator = Terminator::jump(start);
    let stops = Stops::install(function, headers, collectives);
    let mut dispatcher = Dispatcher::new(function, stops);

    let stops = &dispatcher.stops.by_block;
    let inner_stops = stops.iter().filter(|(_, stop)| !dispatcher.final_kinds.contains(&stop.awaited));
    let in_loop = region::walk(function, inner_stops.map(|(&block, _)| block).collect(), |at| !stops.contains_key(&at));
    let frame = Frame::new(function, &in_loop, dispatcher.stops.first_value);
    let assured = dispatcher.stops.assured(function);
    let checks = stops.iter().filter(|(block, stop)| stop.awaited != NOTHING && !assured.contains(block)).count();
    let is_hopeful = !is_waiting && checks <= MOST_CHECKS && stops.values().any(|stop| stop.mask.is_some());

    let blocks = function.blocks.handles();
    let b = Builder::new(function);
    let (first_round, next_round) = (b.new_block(), b.new_block());
    let no_blocks = FxHashSet::default();
    let (shunned, assured) = if is_hopeful { (&no_blocks, &assured) } else { (&in_loop, &no_blocks) };
    let first_turn = dispatcher.copy_first_turn(&b, start, first_round, shunned, assured, is_hopeful);
    b.switch_to(Block::ENTRY);
    b.set(dispatcher.entered, b.active_lanes());
    b.set(dispatcher.awaited_finally, b.word(RETURNED));
    b.jump(first_turn);

    // The last stage is copied while the blocks that it shares with the loop still return.
    let mut final_stops: Vec<Stop> = dispatcher.stops.by_block.values().copied().collect();
    final_stops.retain(|stop| dispatcher.final_kinds.contains(&stop.awaited));
    final_stops.sort_unstable_by_key(|stop| stop.continuation);
    let mut last_stage = Copies::default();
    final_stops.iter().for_each(|stop| _ = last_stage.of(&b, stop.continuation));
    while let Some(block) = last_stage.next(&b) {
        let terminator = copy_nodes(&b, block);
        last_stage.terminate(&b, terminator);
    }

    for block in blocks.filter(|block| in_loop.contains(block)) {
        b.switch_to(block);
        dispatcher.end_turn(&b, dispatcher.stops.by_block.get(&block).copied(), next_round);
    }
    let targets = dispatcher
        .continuations
        .iter()
        .map(|&(block, is_final)| (block, if is_final { last_stage.of(&b, block) } else { block }));
    let resumptions = frame.connect(&b, &targets.collect::<Vec<_>>(), &dispatcher.departures);
    let resume = |is_final: bool| {
        let all = (0..).zip(&dispatcher.continuations).zip(&resumptions);
        let mut cases: Vec<_> =
            all.filter(|((_, place), _)| place.1 == is_final).map(|((index, _), &to)| (index, to)).collect();
        b.switch_to(b.new_block());
        cases.pop().into_iter().for_each(|(_, last)| b.switch(b.get(dispatcher.resume), &cases, last));
        b.block()
    };
    let (in_turn, finally) = (resume(false), resume(true));
    dispatcher.build_loop(&b, first_round, next_round, in_turn);
    let returned = b.new_block();
    let after = b.block();
    let reconvergences = dispatcher.carry_out(&b, &dispatcher.final_kinds, || b.word(-1), finally);
    b.switch_to(after);
    b.switch(b.get(dispatcher.awaited_finally), &reconvergences, returned);
    b.switch_to(returned);
    b.leave(TerminatorKind::Return, dispatcher.result.map(|result| b.get(result)));
    ssa::construct_pruned(function);
    cleanup::run(function);
}

/// Copies of blocks, made as they are reached.
#[derive(Default)]
struct Copies {
    made: FxHashMap<Block, Block>,
    empty: Vec<Block>,
}

impl Copies {
    fn of(&mut self, b: &Builder, block: Block) -> Block {
        *self.made.entry(block).or_insert_with(|| {
            self.empty.push(block);
            b.new_block()
        })
    }

    /// Moves the builder to a copy that is still empty, and gives its original.
    fn next(&mut self, b: &Builder) -> Option<Block> {
        self.empty.pop().inspect(|block| b.switch_to(self.made[block]))
    }

    fn terminate(&mut self, b: &Builder, mut terminator: Terminator) {
        terminator.edges.iter_mut().for_each(|edge| edge.target = self.of(b, edge.target));
        b.terminate(terminator);
    }
}

/// For a block that uses no value of another. Gives its terminator, with the copied operand.
fn copy_nodes(b: &Builder, block: Block) -> Terminator {
    let BlockData { nodes, mut terminator, .. } = b.function().blocks[block].clone();
    let mut values: FxHashMap<Value, Value> = FxHashMap::default();
    for value in nodes {
        let Node { op, ty, operands } = b.node(value);
        let operands: Operands = operands.iter().map(|operand| *values.get(operand).unwrap_or(operand)).collect();
        values.insert(value, b.emit(op, ty, &operands));
    }
    terminator.uses_mut().for_each(|operand| *operand = *values.get(operand).unwrap_or(operand));
    terminator
}

impl Dispatcher {
    fn new(function: &mut Function, stops: Stops) -> Self {
        let kinds = stops.kinds(function);
        let [inner_kinds, final_kinds] =
            [false, true].map(|is_final| kinds.iter().filter(|kind| kind.1 == is_final).map(|kind| kind.0).collect());
        let [awaited, awaited_finally, resume, entered] = [(); 4].map(|()| function.variables.push(I32));
        let result = (function.result != VOID).then(|| function.variables.push(function.result));
        let (continuations, indices, departures) = Default::default();
        Self {
            stops,
            inner_kinds,
            final_kinds,
            awaited,
            awaited_finally,
            resume,
            entered,
            result,
            continuations,
            indices,
            departures,
        }
    }

    /// Copies what can run from `start` on, and gives the copy's entry. The turn also ends at the `shunned` blocks.
    fn copy_first_turn(
        &mut self,
        b: &Builder,
        start: Block,
        end: Block,
        shunned: &FxHashSet<Block>,
        assured: &FxHashSet<Block>,
        is_hopeful: bool,
    ) -> Block {
        let mut copies = Copies::default();
        let entry = copies.of(b, start);
        while let Some(block) = copies.next(b) {
            let only_moves = |function: &Function| {
                function.blocks[block]
                    .nodes
                    .iter()
                    .all(|&value| matches!(function.nodes[value].op, Op::Get(_) | Op::Set(_)))
            };
            if shunned.contains(&block) && !only_moves(&b.function()) {
                self.end_turn(b, Some(Stop { awaited: NOTHING, continuation: block, mask: None }), end);
                continue;
            }
            let (terminator, stop) = (copy_nodes(b, block), self.stops.by_block.get(&block).copied());
            match stop {
                Some(Stop { awaited: NOTHING, continuation, .. }) if is_hopeful => {
                    b.jump(copies.of(b, continuation));
                    continue;
                }
                Some(stop) if is_hopeful => {
                    self.go_on_if_together(b, stop, assured.contains(&block), copies.of(b, stop.continuation));
                }
                Some(_) => {}
                None => copies.terminate(b, terminator),
            }
            self.end_turn(b, stop, end);
        }
        entry
    }

    /// Carries out a collective if the running lanes are its members. Leaves the builder where they are not.
    fn go_on_if_together(&self, b: &Builder, stop: Stop, is_assured: bool, continuation: Block) {
        let (together, apart, mask) = (b.new_block(), b.new_block(), b.get(self.stops.mask));
        // Only a barrier does harm without its members. The others are best beside their operands.
        let is_barrier = self.stops.is_barrier(stop.awaited);
        if !is_barrier {
            self.stops.carry_out(b, stop.awaited, mask);
        }
        if is_assured {
            b.jump(together);
        } else {
            let differs = b.ne(b.and(mask, b.get(self.entered)), b.active_lanes());
            b.branch(if stop.mask.is_some() { differs } else { b.ne(b.ballot(differs), 0) }, apart, together);
        }
        b.switch_to(together);
        if is_barrier {
            self.stops.carry_out(b, stop.awaited, mask);
        }
        b.jump(continuation);
        b.switch_to(apart);
    }

    /// Sends a lane from the current block to `end`, if it stops or returns there.
    fn end_turn(&mut self, b: &Builder, stop: Option<Stop>, end: Block) {
        let Terminator { kind, operand, .. } = b.function().blocks[b.block()].terminator.clone();
        let awaited = match stop {
            Some(Stop { awaited, continuation, .. }) => {
                let is_final = self.final_kinds.contains(&awaited);
                let index = *self.indices.entry((continuation, is_final)).or_insert_with(|| {
                    self.continuations.push((continuation, is_final));
                    self.continuations.len() - 1
                });
                self.departures.push((b.block(), index));
                b.set(self.resume, b.word(index));
                if is_final {
                    b.set(self.awaited_finally, b.word(awaited));
                }
                if is_final { RETURNED } else { awaited }
            }
            None if kind == TerminatorKind::Return => {
                self.result.zip(operand).into_iter().for_each(|(result, value)| b.set(result, value));
                RETURNED
            }
            None => return,
        };
        if awaited < FIRST_KIND {
            b.set(self.stops.mask, b.word(0));
        }
        b.set(self.awaited, b.word(awaited));
        b.jump(end);
    }

    /// A block for each of `kinds`, as the cases of a switch.
    fn carry_out(&self, b: &Builder, kinds: &[u32], mask: impl Fn() -> Value, next: Block) -> Vec<(u64, Block)> {
        let case = |&kind: &u32| {
            b.switch_to(b.new_block());
            self.stops.carry_out(b, kind, mask());
            b.jump(next);
            (kind.into(), b.block())
        };
        kinds.iter().map(case).collect()
    }

    /// Leaves the builder where all lanes have returned or wait finally.
    fn build_loop(&self, b: &Builder, first_round: Block, next_round: Block, resume: Block) {
        let (round, after) = (b.new_block(), b.new_block());
        // What a lane does in this round: `awaited` if it can go on, and else `RETURNED`.
        let action = b.new_variable(I32);
        b.switch_to(first_round);
        let awaited = b.get(self.awaited);
        b.set(action, b.min(awaited, RETURNED, false));
        b.branch(b.ne(b.ballot(b.ne(awaited, RETURNED)), 0), round, after);

        let mut actions = self.carry_out(b, &self.inner_kinds, || b.get(self.stops.mask), resume);
        actions.push((NOTHING.into(), resume));
        b.switch_to(round);
        b.switch(b.get(action), &actions, next_round);

        // The ballots keep LLVM from turning this back into the loops that it replaces.
        b.switch_to(next_round);
        let awaited = b.get(self.awaited);
        let live = b.ballot(b.ne(awaited, RETURNED));
        let mut can_go = b.boolean(true);
        if !self.inner_kinds.is_empty() {
            let mask = b.get(self.stops.mask);
            let peers = b.collective(Collective::Match, I32, &[live, b.join(&[mask, awaited])]);
            can_go = b.eq(b.and(mask, b.and(live, b.not(peers))), 0);
            // Lanes that wait for each other at different collectives are undefined in PTX. They must not hang the GPU.
            can_go = b.or(can_go, b.eq(b.and(b.ballot(can_go), live), 0));
        }
        b.set(action, b.select(can_go, awaited, RETURNED));
        b.branch(b.ne(live, 0), round, after);
        b.switch_to(after);
    }
}
