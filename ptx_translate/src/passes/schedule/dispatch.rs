//! Wraps a function in a loop that gives every lane a turn in each round.
//!
//! A lane ends its turn at the header of a waiting loop, at a collective, or when it returns. Between rounds the
//! wave is together. It then carries out each collective whose members have all come, wherever they came from.

use rustc_hash::FxHashSet;

use crate::ir::*;
use crate::passes::{cleanup, ssa};

/// What a lane waits for. The kinds of collectives are numbered from `FIRST_KIND` on.
const NOTHING: u32 = 0;
const RETURNED: u32 = 1;
const FIRST_KIND: u32 = 2;

/// Collectives that can meet each other.
struct Kind {
    collective: Collective,
    /// The operands after the mask. A barrier's number and count stay constants.
    operands: Vec<Operand>,
    result: Option<Variable>,
}

#[derive(Clone, Copy)]
enum Operand {
    Fixed(Value),
    Passed(Variable),
}

struct Dispatcher {
    awaited: Variable,
    mask: Variable,
    /// An index into `continuations`.
    resume: Variable,
    continuations: Vec<Block>,
    kinds: Vec<Kind>,
    end_of_round: Block,
}

pub fn install(function: &mut Function, waiting_loops: &[Block], collectives: &FxHashSet<Value>) {
    // Each collective gets a block to itself, so that what lives across it passes through variables.
    let mut stops = Vec::new();

    for block in function.blocks.handles() {
        let nodes = std::mem::take(&mut function.blocks[block].nodes);
        let terminator = std::mem::take(&mut function.blocks[block].terminator);
        let b = Builder::new(function);
        b.switch_to(block);
        for value in nodes {
            if collectives.contains(&value) {
                let next = b.new_block();
                stops.push((b.block(), next, value));
                b.jump(next);
                b.switch_to(next);
            }
            b.place(value);
        }
        b.terminate(terminator);
    }
    // The operands are read before the stop, and the collective's node becomes a read of the result after it.
    let mut dispatcher = Dispatcher::new(&Builder::new(function));
    let stops: Vec<_> = stops
        .into_iter()
        .map(|(before, after, value)| (before, after, dispatcher.prepare(function, before, value)))
        .collect();
    ssa::destruct(function);

    let entry = std::mem::take(&mut function.blocks[Block::ENTRY]);
    let start = function.blocks.push(entry);
    let moved = |block| if block == Block::ENTRY { start } else { block };
    let result = (function.result != VOID).then(|| function.variables.push(function.result));
    let returning: Vec<Block> =
        function.blocks.handles().filter(|&block| function.blocks[block].terminator.kind == Exit::Return).collect();
    let b = Builder::new(function);
    for (before, after, kind) in stops {
        b.switch_to(moved(before));
        dispatcher.stop(&b, kind, Some(after));
    }
    // The way into such a loop ends a turn too. A loop with two entries would cost LLVM minutes.
    let mut detours = b.function().blocks.table(None);
    for &header in waiting_loops {
        b.switch_to(b.new_block());
        detours[header] = Some(b.block());
        b.set(dispatcher.mask, b.word(0));
        dispatcher.stop(&b, NOTHING, Some(header));
    }
    for edge in b.function().blocks.items_mut().flat_map(|block| &mut block.terminator.edges) {
        edge.target = detours[edge.target].unwrap_or(edge.target);
    }
    for block in returning {
        b.switch_to(block);
        let returned = b.function().blocks[block].terminator.operand;
        result.zip(returned).into_iter().for_each(|(result, value)| b.set(result, value));
        b.set(dispatcher.mask, b.word(0));
        dispatcher.stop(&b, RETURNED, None);
    }
    dispatcher.build_loop(&b, start);
    b.leave(Exit::Return, result.map(|result| b.get(result)));
    ssa::construct(function);
    cleanup::run(function);
}

impl Dispatcher {
    fn new(b: &Builder) -> Self {
        let [awaited, mask, resume] = [(); 3].map(|()| b.new_variable(I32));
        Self { awaited, mask, resume, continuations: Vec::new(), kinds: Vec::new(), end_of_round: b.new_block() }
    }

    /// Hands the operands of the collective `value` over at the end of `before`, and gives its kind.
    fn prepare(&mut self, function: &mut Function, before: Block, value: Value) -> u32 {
        let b = Builder::new(function);
        b.switch_to(before);
        let Node { op: Op::Collective(collective), ty, operands } = b.node(value) else { return NOTHING };
        let is_fixed = |operand| collective.is_barrier() && b.ty(operand) == I32 && b.as_constant(operand).is_some();
        let fits = |kind: &Kind| {
            let agrees = |(own, &operand): (&Operand, &Value)| match *own {
                Operand::Fixed(fixed) => fixed == operand,
                Operand::Passed(variable) => !is_fixed(operand) && b.ty(operand) == b.variable_type(variable),
            };
            kind.collective == collective && kind.operands.iter().zip(&operands[1..]).all(agrees)
        };
        let index = self.kinds.iter().position(fits).unwrap_or_else(|| {
            let pass = |&operand: &Value| {
                if is_fixed(operand) { Operand::Fixed(operand) } else { Operand::Passed(b.new_variable(b.ty(operand))) }
            };
            let result = (ty != VOID).then(|| b.new_variable(ty));
            self.kinds.push(Kind { collective, operands: operands[1..].iter().map(pass).collect(), result });
            self.kinds.len() - 1
        });
        let kind = &self.kinds[index];
        b.set(self.mask, if collective.is_barrier() { b.word(-1) } else { operands[0] });
        for (own, &operand) in kind.operands.iter().zip(&operands[1..]) {
            if let Operand::Passed(variable) = *own {
                b.set(variable, operand);
            }
        }
        let read = kind.result.unwrap_or(self.mask);
        function.nodes[value] = Node { op: Op::Get(read), ty: function.variables[read], operands: Operands::new() };
        FIRST_KIND + index as u32
    }

    /// Ends a lane's turn.
    fn stop(&mut self, b: &Builder, awaited: u32, continuation: Option<Block>) {
        b.set(self.awaited, b.word(awaited));
        b.set(self.resume, b.word(self.continuations.len()));
        self.continuations.extend(continuation);
        b.jump(self.end_of_round);
    }

    /// Leaves the builder where all lanes have returned.
    fn build_loop(&self, b: &Builder, start: Block) {
        let (round, resume, after) = (b.new_block(), b.new_block(), b.new_block());
        // What a lane does in this round: `awaited` if it can go on, and else `RETURNED`.
        let action = b.new_variable(I32);
        b.switch_to(Block::ENTRY);
        b.set(action, b.word(NOTHING));
        b.set(self.resume, b.word(self.continuations.len()));
        b.jump(round);

        let mut actions = vec![(NOTHING.into(), resume)];
        for (number, kind) in (u64::from(FIRST_KIND)..).zip(&self.kinds) {
            b.switch_to(b.new_block());
            actions.push((number, b.block()));
            let read = |operand: &Operand| match *operand {
                Operand::Fixed(value) => value,
                Operand::Passed(variable) => b.get(variable),
            };
            let operands: Vec<Value> = [b.get(self.mask)].into_iter().chain(kind.operands.iter().map(read)).collect();
            let ty = kind.result.map_or(VOID, |result| b.variable_type(result));
            let value = b.collective(kind.collective, ty, &operands);
            kind.result.into_iter().for_each(|result| b.set(result, value));
            b.jump(resume);
        }
        b.switch_to(round);
        b.switch(b.get(action), &actions, self.end_of_round);
        b.switch_to(resume);
        b.switch(b.get(self.resume), &(0..).zip(self.continuations.iter().copied()).collect::<Vec<_>>(), start);

        // The ballots keep LLVM from turning this back into the loops that it replaces.
        b.switch_to(self.end_of_round);
        let awaited = b.get(self.awaited);
        let live = b.ballot(b.ne(awaited, RETURNED));
        let mut can_go = b.boolean(true);
        if !self.kinds.is_empty() {
            let mask = b.get(self.mask);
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
