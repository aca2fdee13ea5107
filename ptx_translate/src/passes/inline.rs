//! Inlines the functions through which threads communicate, so that `schedule` sees a lock together with its release,
//! and a collective together with the branch around it. Other inlining is left to LLVM.

use rustc_hash::FxHashMap;

use super::schedule::communicates;
use crate::ir::*;

/// Inlining can grow a program exponentially. It stops when the copies are this many times the original, or this small.
const MAX_GROWTH: usize = 32;
const MIN_BUDGET: usize = 100_000;

pub fn run(module: &mut Module) {
    if module.functions.len() == 1 {
        return;
    }
    let wanted = module.reaching(|_, function| communicates(function));
    let size = |function: &Function| function.placed().count() + function.blocks.len();
    let mut budget = (MAX_GROWTH * module.functions.items().map(size).sum::<usize>()).max(MIN_BUDGET);
    // The size of each function that may be inlined. One that is in a recursion never gets one.
    let mut ready = module.functions.table(None);
    let mut is_recursive = module.functions.table(false);
    let mut is_done = module.functions.table(false);
    for id in module.callees_first() {
        module.functions[id].callees().for_each(|callee| is_recursive[callee] |= !is_done[callee]);
        is_done[id] = true;
        if module.functions[id].callees().any(|callee| ready[callee].is_some()) {
            let mut caller = std::mem::replace(&mut module.functions[id], Function::new("", Vec::new(), VOID));
            let mut slots = FxHashMap::default();
            caller.rewrite(|b, _, node| {
                let Op::Call(callee) = node.op else { return None };
                budget = budget.checked_sub(ready[callee]?)?;
                Some(copy(b, &module.functions[callee], &node.operands, slots.entry(callee).or_default()))
            });
            super::cleanup::run(&mut caller);
            module.functions[id] = caller;
        }
        ready[id] = (wanted[id] && !is_recursive[id]).then(|| size(&module.functions[id]));
    }

    let mut is_called = module.functions.table(false);
    module.callees_first().into_iter().for_each(|id| is_called[id] = true);
    for id in module.functions.handles().filter(|&id| !is_called[id]) {
        module.functions[id] = Function::new("", Vec::new(), VOID);
    }
}

/// Builds `callee` in place of a call, and gives its result. All copies in one caller share their `slots`.
fn copy(b: &Builder, callee: &Function, inputs: &[Value], slots: &mut FxHashMap<Slot, Value>) -> Value {
    let order = Cfg::new(callee).order;
    let after = b.new_block();
    let mut blocks = callee.blocks.table(after);
    let mut values = callee.nodes.table(None);
    for &block in &order {
        blocks[block] = b.new_block();
        for &parameter in &callee.blocks[block].parameters {
            values[parameter] = Some(b.function().add_parameter(blocks[block], callee.nodes[parameter].ty));
        }
    }
    let mut copied = |values: &Arena<Value, Option<Value>>, value: Value| {
        values[value].unwrap_or_else(|| match callee.nodes[value].op {
            Op::Input(index) => inputs[index as usize],
            Op::Slot(slot) => *slots.entry(slot).or_insert_with(|| b.new_slot(callee.slots[slot].layout)),
            op => b.emit(op, callee.nodes[value].ty, &[]),
        })
    };

    b.jump(blocks[Block::ENTRY]);
    for block in order {
        b.switch_to(blocks[block]);
        for &value in &callee.blocks[block].nodes {
            let node = &callee.nodes[value];
            let operands: Operands = node.operands.iter().map(|&operand| copied(&values, operand)).collect();
            b.locate(callee.location(value));
            values[value] = Some(b.emit(node.op, node.ty, &operands));
        }
        let mut terminator = callee.blocks[block].terminator.clone();
        terminator.uses_mut().for_each(|operand| *operand = copied(&values, *operand));
        terminator.edges.iter_mut().for_each(|edge| edge.target = blocks[edge.target]);
        match terminator.kind {
            TerminatorKind::Return => {
                b.jump(Edge { target: after, arguments: terminator.operand.into_iter().collect() })
            }
            _ => b.terminate(terminator),
        }
    }
    b.switch_to(after);
    if callee.result == VOID { b.undefined(VOID) } else { b.function().add_parameter(after, callee.result) }
}
