//! Turns variables into SSA values, by Cytron's method, and back again for passes that reshape the flow of control.

use rustc_hash::FxHashMap;

use crate::analysis::Dominators;
use crate::ir::*;

/// Removes every `Get` and `Set`.
pub fn construct(function: &mut Function) {
    build(function, false);
}

/// The same, without parameters for dead variables. That pays where many variables and many edges meet in one block.
pub fn construct_pruned(function: &mut Function) {
    build(function, true);
}

fn build(function: &mut Function, prunes: bool) {
    super::cleanup::remove_unreachable_blocks(function);
    let cfg = Cfg::new(function);
    let dominators = cfg.dominators();
    let joined = place_parameters(function, &cfg, &dominators, prunes);
    rename(function, &dominators, &joined);
    function.variables = Arena::default();
}

/// Where each variable is used.
pub struct Accesses {
    pub writers: Arena<Variable, Vec<Block>>,
    /// The blocks that read a variable before they write it.
    readers: Arena<Variable, Vec<Block>>,
    /// The last variable that `live_blocks` found to be written in each block, and to be live at its start.
    written: Arena<Block, Option<Variable>>,
    live: Arena<Block, Option<Variable>>,
}

impl Accesses {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let (mut writers, mut readers) = (function.variables.table(Vec::new()), function.variables.table(Vec::new()));
        for &block in &cfg.order {
            for &value in &function.blocks[block].nodes {
                match function.nodes[value].op {
                    Op::Set(variable) if writers[variable].last() != Some(&block) => writers[variable].push(block),
                    Op::Get(variable) if writers[variable].last() != Some(&block) => readers[variable].push(block),
                    _ => {}
                }
            }
        }
        Self { writers, readers, written: function.blocks.table(None), live: function.blocks.table(None) }
    }

    /// The blocks at whose start a variable is live. Ask once for each variable.
    pub fn live_blocks(&mut self, cfg: &Cfg, variable: Variable) -> Vec<Block> {
        self.writers[variable].iter().for_each(|&block| self.written[block] = Some(variable));
        let (mut work, mut blocks) = (self.readers[variable].clone(), Vec::new());
        while let Some(block) = work.pop() {
            if self.live[block].replace(variable) != Some(variable) {
                blocks.push(block);
                work.extend(cfg.predecessors[block].iter().filter(|&&from| self.written[from] != Some(variable)));
            }
        }
        blocks
    }
}

/// For each block, the variables that became its new parameters.
type Joined = Arena<Block, Vec<(Variable, Value)>>;

fn place_parameters(function: &mut Function, cfg: &Cfg, dominators: &Dominators, prunes: bool) -> Joined {
    let mut accesses = Accesses::new(function, cfg);
    let frontiers = frontiers(cfg, dominators);
    let mut joined = function.blocks.table(Vec::new());
    let mut last_placed = function.blocks.table(None);
    for variable in function.variables.handles() {
        // Compilers write most registers once, ahead of every use.
        let sees_one_write = |&reader: &Block| matches!(accesses.writers[variable][..], [writer] if writer != reader && dominators.dominates(writer, reader));
        if accesses.readers[variable].iter().all(sees_one_write) {
            continue;
        }
        if prunes {
            accesses.live_blocks(cfg, variable);
        }
        let mut work = std::mem::take(&mut accesses.writers[variable]);
        while let Some(block) = work.pop() {
            for &join in &frontiers[block] {
                let is_wanted = !prunes || accesses.live[join] == Some(variable);
                if is_wanted && last_placed[join].replace(variable) != Some(variable) {
                    joined[join].push((variable, function.add_parameter(join, function.variables[variable])));
                    work.push(join);
                }
            }
        }
    }
    joined
}

fn frontiers(cfg: &Cfg, dominators: &Dominators) -> Arena<Block, Vec<Block>> {
    let mut frontiers = cfg.position.table(Vec::new());
    for &join in &cfg.order {
        for mut block in cfg.predecessors[join].iter().copied() {
            while block != dominators.parent[join] && frontiers[block].last() != Some(&join) {
                frontiers[block].push(join);
                block = dominators.parent[block];
            }
        }
    }
    frontiers
}

fn rename(function: &mut Function, dominators: &Dominators, joined: &Joined) {
    enum Step {
        Enter(Block),
        Restore(Variable, Option<Value>),
    }
    let mut current = function.variables.table(None);
    let mut replaced = function.nodes.table(None);
    let mut steps = vec![Step::Enter(Block::ENTRY)];
    while let Some(step) = steps.pop() {
        let block = match step {
            Step::Enter(block) => block,
            Step::Restore(variable, value) => {
                current[variable] = value;
                continue;
            }
        };
        for &(variable, parameter) in &joined[block] {
            steps.push(Step::Restore(variable, current[variable].replace(parameter)));
        }
        let mut data = std::mem::take(&mut function.blocks[block]);
        data.nodes.retain(|&value| {
            let Node { op, ty, ref operands } = function.nodes[value];
            match op {
                Op::Set(variable) => {
                    steps.push(Step::Restore(variable, current[variable].replace(resolve(&replaced, operands[0]))));
                }
                // A register that was never written holds some one value. LLVM's `undef` is weaker than that.
                Op::Get(variable) => {
                    let unwritten = if ty.space().is_some() { Op::Undefined } else { Op::Constant(0) };
                    replaced[value] = current[variable].or_else(|| Some(function.floating(unwritten, ty)));
                }
                _ => return true,
            }
            false
        });
        for edge in &mut data.terminator.edges {
            for &(variable, _) in &joined[edge.target] {
                let ty = function.variables[variable];
                let unwritten = if ty == BOOL { Op::Constant(0) } else { Op::Undefined };
                edge.arguments.push(current[variable].unwrap_or_else(|| function.floating(unwritten, ty)));
            }
        }
        function.blocks[block] = data;
        steps.extend(dominators.children[block].iter().map(|&child| Step::Enter(child)));
    }
    function.substitute(&replaced);
}

/// Passes every value between blocks through a variable, so that edges can be changed freely.
pub fn destruct(function: &mut Function) {
    let homes = function.homes();
    let mut variables: FxHashMap<Value, Variable> = FxHashMap::default();
    let mut variable_of = |function: &mut Function, value: Value| {
        *variables.entry(value).or_insert_with(|| function.variables.push(function.nodes[value].ty))
    };
    let mut is_exported = function.nodes.table(false);
    for (block, data) in function.blocks.iter() {
        let operands = data.nodes.iter().flat_map(|&value| function.nodes[value].operands.iter().copied());
        for operand in operands.chain(data.terminator.uses()) {
            is_exported[operand] |= homes[operand].is_some_and(|home| home != block);
        }
    }
    // A parameter's own variable is written on the edges, where an older value of it may still be needed.
    let mut inboxes = function.blocks.table(Vec::new());
    for block in function.blocks.handles() {
        for parameter in std::mem::take(&mut function.blocks[block].parameters) {
            let inbox = function.variables.push(function.nodes[parameter].ty);
            function.nodes[parameter].op = Op::Get(inbox);
            inboxes[block].push((parameter, inbox));
        }
    }

    for block in function.blocks.handles() {
        let BlockData { nodes, mut terminator, .. } = std::mem::take(&mut function.blocks[block]);
        let builder = Builder::new(function);
        builder.switch_to(block);
        let is_foreign = |operand: Value| homes[operand].is_some_and(|home| home != block);
        for value in inboxes[block].iter().map(|inbox| inbox.0).chain(nodes) {
            let mut operands = builder.node(value).operands;
            for operand in operands.iter_mut().filter(|operand| is_foreign(**operand)) {
                let variable = variable_of(&mut builder.function(), *operand);
                *operand = builder.get(variable);
            }
            builder.function().nodes[value].operands = operands;
            builder.place(value);
            if is_exported[value] {
                let variable = variable_of(&mut builder.function(), value);
                builder.set(variable, value);
            }
        }
        for operand in terminator.uses_mut().filter(|operand| is_foreign(**operand)) {
            let variable = variable_of(&mut builder.function(), *operand);
            *operand = builder.get(variable);
        }
        for edge in &mut terminator.edges {
            let arguments = std::mem::take(&mut edge.arguments);
            inboxes[edge.target].iter().zip(arguments).for_each(|(inbox, argument)| builder.set(inbox.1, argument));
        }
        builder.terminate(terminator);
    }
}
