//! Keeps local memory in registers, where its address goes nowhere but into loads and stores.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::*;

/// An access to a slot, with its offset if that is constant.
#[derive(Clone, Copy)]
struct Touch {
    offset: Option<u64>,
    ty: Type,
    align: u32,
}

/// The slot that `pointer` is, or is one offset from. The `origins` pass leaves addresses so.
fn locate(function: &Function, pointer: Value) -> Option<(Slot, Option<Value>)> {
    let node = &function.nodes[pointer];
    match (node.op, &node.operands[..]) {
        (Op::Slot(slot), _) => Some((slot, None)),
        (Op::Offset, &[base, offset]) if let Op::Slot(slot) = function.nodes[base].op => Some((slot, Some(offset))),
        _ => None,
    }
}

fn touch(function: &Function, node: &Node) -> Option<(Slot, Touch)> {
    let (ty, access) = match node.op {
        Op::Load(access) => (node.ty, access),
        Op::Store(access) => (function.nodes[node.operands[1]].ty, access),
        _ => return None,
    };
    let (slot, offset) = locate(function, node.operands[0])?;
    Some((slot, Touch { offset: offset.map_or(Some(0), |offset| function.constant(offset)), ty, align: access.align }))
}

/// Each slot's accesses, or `None` if its address escapes.
fn survey(function: &Function) -> Arena<Slot, Option<Vec<Touch>>> {
    let mut touches = function.slots.table(Some(Vec::new()));
    for block in function.blocks.items() {
        let mut escaping: Vec<Value> = block.terminator.uses().collect();
        for &value in &block.nodes {
            let node = &function.nodes[value];
            let touch = touch(function, node);
            if let Some((slot, touch)) = touch {
                touches[slot].iter_mut().for_each(|touches| touches.push(touch));
            }
            escaping
                .extend(node.operands.iter().skip(usize::from(touch.is_some() || locate(function, value).is_some())));
        }
        escaping.into_iter().filter_map(|value| locate(function, value)).for_each(|(slot, _)| touches[slot] = None);
    }
    touches
}

/// Turns a slot that is accessed only at constant offsets into SSA values. Most are the parameters of calls.
pub fn promote(function: &mut Function) {
    // A slot is cut wherever an access starts or ends, and each piece becomes a variable.
    let mut pieces = function.slots.table(None);
    for (slot, touches) in survey(function).iter() {
        let ends = |touch: &Touch| {
            let start = touch.offset.filter(|_| touch.ty.bits() <= 128)?;
            Some([start, start + u64::from(touch.ty.bytes())])
        };
        let Some(cuts) = touches.as_ref().and_then(|touches| touches.iter().map(ends).collect::<Option<Vec<_>>>())
        else {
            continue;
        };
        let cuts: BTreeSet<u64> = cuts.into_iter().flatten().collect();
        let spans = cuts.iter().zip(cuts.iter().skip(1)).filter(|(start, end)| *end - *start <= 16);
        let variables =
            spans.map(|(&start, &end)| (start, function.variables.push(Type::int(8 * (end - start) as u32))));
        pieces[slot] = Some(variables.collect::<BTreeMap<_, _>>());
    }
    if function.variables.len() == 0 {
        return;
    }

    function.rewrite(|b, _, node| {
        let (slot, Touch { offset, ty, .. }) = touch(&b.function(), node)?;
        let (start, whole) = (offset?, Type::int(ty.bits()));
        let covered = pieces[slot].as_ref()?.range(start..start + u64::from(ty.bytes()));
        let covered = covered.map(|(&at, &variable)| (8 * (at - start), variable));
        if let Some(&stored) = node.operands.get(1) {
            for (position, variable) in covered {
                let piece = b.variable_type(variable);
                b.set(variable, b.unsigned(b.lshr(b.bits(stored), position), piece));
            }
            return Some(stored);
        }
        let parts = covered.map(|(position, variable)| b.shl(b.unsigned(b.get(variable), whole), position));
        Some(b.bitcast(parts.reduce(|low, high| b.or(low, high))?, ty))
    });
    super::ssa::construct(function);
    super::cleanup::run(function);
    // Addresses that were kept in those slots can be followed now.
    super::origins::run(function);
}

/// Makes a slot with computed offsets an array of its accesses' type. LLVM keeps a small one in registers only then.
pub fn give_types(function: &mut Function) {
    let mut has_changed = false;
    for (slot, touches) in survey(function).iter() {
        let Some(touches) = touches else { continue };
        let Some(element) = touches.iter().find(|touch| touch.offset.is_none()).map(|touch| touch.ty.element()) else {
            continue;
        };
        let fits = |touch: &Touch| touch.ty.element().bits() == element.bits() && touch.align >= element.bytes();
        if touches.iter().all(fits) && function.slots[slot].layout.align >= element.bytes() {
            function.slots[slot].element = element;
            has_changed = true;
        }
    }
    if !has_changed {
        return;
    }
    function.rewrite(|b, value, node| {
        let (slot, offset) = locate(&b.function(), value)?;
        let element = Some(b.function().slots[slot].element).filter(|&element| element != I8)?;
        // The bound changes no valid index. Without it, LLVM turns the index back into an offset in bytes.
        let last = (b.function().slots[slot].layout.size / u64::from(element.bytes())).saturating_sub(1);
        let index = b.min(b.lshr(offset?, element.bytes().ilog2()), last, false);
        Some(b.emit(Op::Index(element), node.ty, &[node.operands[0], index]))
    });
}
