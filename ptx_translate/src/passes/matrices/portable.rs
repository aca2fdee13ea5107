//! Products on every GPU: each lane fetches the rows and columns of its own sums, and multiplies them itself.

use crate::ir::intrinsic::*;
use crate::ir::*;

pub fn multiply(b: &Builder, product: Product, operands: ProductOperands) -> Value {
    let (Product { factors, row_tiles, .. }, (g, t)) = (product, b.place_in_tile());
    let line = |tiles: &mut dyn Iterator<Item = &Value>, line: Value, side: usize| -> Vec<Value> {
        let holders = [0, 1, 2, 3].map(|holder| b.add(b.shl(line, 2), holder));
        let registers = tiles.flat_map(|&tile| holders.map(|holder| b.register_of(holder, tile)));
        registers.flat_map(|register| unpack(b, register, factors, side)).collect()
    };
    let row = |tile| line(&mut operands.a.iter().skip(tile).step_by(row_tiles.into()), g, 0);
    let rows: Vec<_> = (0..row_tiles.into()).map(row).collect();
    let columns = [0, 1].map(|half| line(&mut operands.b.iter(), b.add(b.shl(t, 1), half), 1));

    let addends: Vec<Value> = operands.c.iter().map(|&addend| b.select(operands.accumulates, addend, 0)).collect();
    let addends = match factors {
        _ if product.has_half_sums => b.widen_halves(&addends),
        Factors::Integer { .. } | Factors::Bits(_) => addends,
        _ => addends.into_iter().map(|addend| b.bitcast(addend, Type::float(b.ty(addend).bits()))).collect(),
    };
    let sum = |(index, addend): (usize, Value)| {
        let terms = rows[index / 2].iter().zip(&columns[index % 2]);
        terms.fold(addend, |sum, (&x, &y)| accumulate(b, factors, x, y, sum))
    };
    let sums: Vec<Value> = addends.into_iter().enumerate().map(sum).collect();
    b.vector(&if product.has_half_sums {
        b.narrow_to_halves(&sums)
    } else {
        sums.iter().map(|&sum| b.bits(sum)).collect()
    })
}

/// The instruction that multiplies whole registers of these integers on every GPU, if there is one.
fn dot_product(factors: Factors) -> Option<&'static Intrinsic> {
    match factors {
        Factors::Integer { bits: 8, signed: [true, true] } => Some(SIGNED_DOT_4),
        Factors::Integer { bits: 8, signed: [false, false] } => Some(UNSIGNED_DOT_4),
        _ => None,
    }
}

/// What [`accumulate`] takes from a register of A (side 0) or B.
fn unpack(b: &Builder, register: Value, factors: Factors, side: usize) -> Vec<Value> {
    let single = |bits| b.bitcast(bits, F32);
    match factors {
        Factors::Half => b.widen_halves(&[register]),
        Factors::Bf16 => vec![single(b.shl(register, 16)), single(b.and(register, u32::MAX << 16))],
        // The last 13 bits are not read.
        Factors::Tf32 => vec![single(b.and(register, u32::MAX << 13))],
        Factors::Double(_) => vec![b.bitcast(register, F64)],
        Factors::Integer { bits, signed } if dot_product(factors).is_none() => (0..32)
            .step_by(bits.into())
            .map(|position| b.field(register, position, bits.into(), signed[side]))
            .collect(),
        Factors::Integer { .. } | Factors::Bits(_) => vec![register],
    }
}

fn accumulate(b: &Builder, factors: Factors, x: Value, y: Value, sum: Value) -> Value {
    match factors {
        _ if let Some(dot) = dot_product(factors) => b.call(dot, I32, &[x, y, sum, b.boolean(false)]),
        Factors::Integer { .. } => b.add(sum, b.mul(x, y)),
        Factors::Bits(op) => b.add(sum, b.unary(POPCOUNT, b.binary(op, x, y))),
        Factors::Double(mode) if mode != Rounding::Nearest => {
            b.emit(Op::Directed(FloatOp::Fma, mode), F64, &[x, y, sum])
        }
        _ => b.fma(x, y, sum),
    }
}
