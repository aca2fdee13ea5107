//! The places where a lane's turn ends, and what it waits for there.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;
use crate::passes::ssa;

/// What a lane waits for. The kinds of collectives are numbered from `FIRST_KIND` on.
pub const NOTHING: u32 = 0;
pub const RETURNED: u32 = 1;
pub const FIRST_KIND: u32 = 2;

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

/// The end of a block at which a turn ends.
#[derive(Clone, Copy)]
pub struct Stop {
    pub awaited: u32,
    pub continuation: Block,
    /// If it is constant.
    pub mask: Option<u64>,
}

pub struct Stops {
    pub by_block: FxHashMap<Block, Stop>,
    /// The mask of the collective at which a lane waits.
    pub mask: Variable,
    /// The variables from this number on hold the function's own values.
    pub first_value: usize,
    kinds: Vec<Kind>,
}

impl Stops {
    /// Ends a block at each stop, and passes all values between blocks through variables.
    pub fn install(function: &mut Function, headers: &[Block], collectives: &FxHashSet<Value>) -> Self {
        let mask = function.variables.push(I32);
        let mut stops = Self { by_block: FxHashMap::default(), mask, first_value: 0, kinds: Vec::new() };
        stops.stop_at_collectives(function, collectives);
        stops.first_value = function.variables.len();
        ssa::destruct(function);
        stops.stop_at_headers(function, headers);
        stops
    }

    /// Each collective starts a block, so that what lives across it passes through variables.
    fn stop_at_collectives(&mut self, function: &mut Function, collectives: &FxHashSet<Value>) {
        for block in function.blocks.handles() {
            let nodes = std::mem::take(&mut function.blocks[block].nodes);
            let terminator = std::mem::take(&mut function.blocks[block].terminator);
            let b = Builder::new(function);
            b.switch_to(block);
            for value in nodes {
                if collectives.contains(&value) {
                    let (awaited, continuation) = (self.prepare(&b, value), b.new_block());
                    self.by_block
                        .insert(b.block(), Stop { awaited, continuation, mask: b.as_constant(b.get(self.mask)) });
                    b.jump(continuation);
                    b.switch_to(continuation);
                }
                b.place(value);
            }
            b.terminate(terminator);
        }
    }

    /// Hands the operands of the collective `value` over, makes its node a read of the result, and gives its kind.
    fn prepare(&mut self, b: &Builder, value: Value) -> u32 {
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
        let read = Node { op: Op::Get(read), ty: b.variable_type(read), operands: Operands::new() };
        b.function().nodes[value] = read;
        FIRST_KIND + index as u32
    }

    /// The way into such a loop ends a turn too, so that it keeps its one entry.
    fn stop_at_headers(&mut self, function: &mut Function, headers: &[Block]) {
        let mut detours = function.blocks.table(None);
        for &header in headers {
            detours[header] = Some(function.blocks.push(BlockData::default()));
        }
        for edge in function.blocks.items_mut().flat_map(|block| &mut block.terminator.edges) {
            edge.target = detours[edge.target].unwrap_or(edge.target);
        }
        for (header, detour) in detours.iter().filter_map(|(header, &detour)| Some((header, detour?))) {
            function.blocks[detour].terminator = Terminator::jump(header);
            self.by_block.insert(detour, Stop { awaited: NOTHING, continuation: header, mask: None });
        }
    }

    /// The stops to which exactly those lanes come that have just met at another, with the same mask.
    pub fn assured(&self, function: &Function) -> FxHashSet<Block> {
        let cfg = Cfg::new(function);
        // The one stop at which all paths from `starts` end, if there is one.
        let only_stop = |mut work: Vec<Block>, neighbours: &dyn Fn(Block) -> Vec<Block>| {
            let (mut seen, mut found) = (FxHashSet::default(), None);
            while let Some(block) = work.pop() {
                if self.by_block.contains_key(&block) {
                    if *found.get_or_insert(block) != block {
                        return None;
                    }
                } else if seen.insert(block) {
                    work.extend(Some(neighbours(block)).filter(|next| !next.is_empty())?);
                }
            }
            found
        };
        let follower = |(&block, stop): (&Block, &Stop)| {
            let next = only_stop(vec![stop.continuation], &|at| function.blocks[at].terminator.successors().collect())?;
            let previous = only_stop(cfg.predecessors[next].clone(), &|at| cfg.predecessors[at].clone())?;
            (previous == block && stop.mask.is_some() && stop.mask == self.by_block[&next].mask).then_some(next)
        };
        self.by_block.iter().filter_map(follower).collect()
    }

    /// Each kind's number, and whether it is final: it reconverges the whole warp, and no stop lies beyond it.
    pub fn kinds(&self, function: &Function) -> Vec<(u32, bool)> {
        let cfg = Cfg::new(function);
        let (mut leading, mut work) = (FxHashSet::default(), Vec::from_iter(self.by_block.keys().copied()));
        while let Some(block) = work.pop() {
            if leading.insert(block) {
                work.extend(&cfg.predecessors[block]);
            }
        }
        let is_final = |stop: &Stop| stop.mask == Some(I32.mask()) && !leading.contains(&stop.continuation);
        let all_are_final = |number| self.by_block.values().filter(|stop| stop.awaited == number).all(is_final);
        (FIRST_KIND..).take(self.kinds.len()).map(|number| (number, all_are_final(number))).collect()
    }

    pub fn is_barrier(&self, kind: u32) -> bool {
        self.kinds[(kind - FIRST_KIND) as usize].collective.is_barrier()
    }

    pub fn carry_out(&self, b: &Builder, kind: u32, mask: Value) {
        let kind = &self.kinds[(kind - FIRST_KIND) as usize];
        let read = |operand: &Operand| match *operand {
            Operand::Fixed(value) => value,
            Operand::Passed(variable) => b.get(variable),
        };
        let operands: Vec<Value> = [mask].into_iter().chain(kind.operands.iter().map(read)).collect();
        let ty = kind.result.map_or(VOID, |result| b.variable_type(result));
        let value = b.collective(kind.collective, ty, &operands);
        kind.result.into_iter().for_each(|result| b.set(result, value));
    }
}
