//! Turns `exit` into returns.
//!
//! The hardware can end a whole wave, but not one lane. So a callee sets a flag and returns, and so does each caller.

use crate::ir::*;

pub fn run(module: &mut Module) {
    let has_exit =
        |function: &Function| function.blocks.items().any(|block| block.terminator.kind == TerminatorKind::Exit);
    let may_exit = module.reaching(|_, function| has_exit(function));
    let calls_exit = |op| matches!(op, Op::Call(callee) if may_exit[callee]);
    for id in module.functions.handles().filter(|&id| may_exit[id]) {
        let function = &mut module.functions[id];
        if function.contains(calls_exit) {
            function.rewrite(|b, _, node| calls_exit(node.op).then(|| call_and_check(b, node)));
            if id == FunctionId::KERNEL {
                function.prepend(|b| set_exited(b, false));
            }
        }
        let result = function.result;
        for block in function.blocks.handles() {
            if function.blocks[block].terminator.kind == TerminatorKind::Exit {
                let b = Builder::new(function);
                b.switch_to(block);
                if id != FunctionId::KERNEL {
                    set_exited(&b, true);
                }
                b.leave(TerminatorKind::Return, (result != VOID).then(|| b.constant(result, 0)));
            }
        }
    }
}

fn set_exited(b: &Builder, exited: bool) {
    b.store(b.thread_state(ThreadState::Exited), b.word(u32::from(exited)), AccessKind::Plain);
}

fn call_and_check(b: &Builder, call: &Node) -> Value {
    let result = b.emit(call.op, call.ty, &call.operands);
    let (leave, go_on) = (b.new_block(), b.new_block());
    b.branch(b.ne(b.load(b.thread_state(ThreadState::Exited), I32, AccessKind::Plain), 0), leave, go_on);
    b.switch_to(leave);
    b.leave(TerminatorKind::Exit, None);
    b.switch_to(go_on);
    result
}
