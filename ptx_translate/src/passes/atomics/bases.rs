//! Guesses what each address is computed from. The kernel checks the guess, so a wrong one costs only time.

use std::collections::VecDeque;

use crate::ir::*;

#[derive(Clone, Copy)]
pub enum Base {
    /// The pointer at this offset in the argument block.
    Parameter(u32),
    /// A variable of the module.
    Variable,
}

pub fn bases(function: &Function, globals: &Arena<Global, GlobalData>, trailer: usize) -> Arena<Value, Option<Base>> {
    let (mut bases, mut work, users) = (function.nodes.table(None), VecDeque::new(), function.users());
    for value in function.blocks.items().flat_map(|block| block.nodes.iter().copied()) {
        bases[value] = loaded_from(function, value).and_then(|(root, offset)| match function.nodes[root].op {
            Op::Arguments if offset < trailer as u64 => Some(Base::Parameter(offset as u32)),
            Op::Global(table) if globals[table].kind == GlobalKind::AddressTable => Some(Base::Variable),
            _ => None,
        });
        work.extend(bases[value].map(|_| value));
    }
    while let Some(value) = work.pop_front() {
        for &user in &users[value] {
            if bases[user].is_none() && keeps_base(&function.nodes[user], value) {
                bases[user] = bases[value];
                work.push_back(user);
            }
        }
    }
    bases
}

fn keeps_base(user: &Node, value: Value) -> bool {
    match user.op {
        Op::Cast(Cast::IntToPointer | Cast::PointerToInt | Cast::AddressSpace | Cast::Bits) => true,
        Op::BlockParameter | Op::Select | Op::Binary(Binary::Add | Binary::And | Binary::Or) => true,
        Op::Offset | Op::Index(_) | Op::Binary(Binary::Sub) => user.operands[0] == value,
        _ => false,
    }
}

/// If 64 bits come from a constant offset of some pointer, that pointer and the offset.
fn loaded_from(function: &Function, value: Value) -> Option<(Value, u64)> {
    let node = Some(&function.nodes[value]).filter(|node| node.ty == I64)?;
    let (load, mut offset) = match node.op {
        Op::Extract => (&function.nodes[node.operands[0]], 8 * function.constant(node.operands[1])?),
        _ => (node, 0),
    };
    let Op::Load(_) = load.op else { return None };
    let mut pointer = load.operands[0];
    loop {
        match (function.nodes[pointer].op, &function.nodes[pointer].operands[..]) {
            (Op::Offset | Op::Binary(Binary::Add), &[from, by]) => {
                (pointer, offset) = (from, offset.wrapping_add(function.constant(by)?));
            }
            (Op::Cast(Cast::IntToPointer | Cast::PointerToInt | Cast::AddressSpace), &[from]) => pointer = from,
            _ => return Some((pointer, offset)),
        }
    }
}
