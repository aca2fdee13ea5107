//! Folds constants and identities as nodes are built, so that general lowerings give little IR for plain operands.

use super::*;

impl Builder<'_> {
    /// A simpler value that equals the operation, if there is one.
    pub fn fold(&self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let is_small = |ty: Type| ty.lanes == 1 && ty.bits() <= 64;
        match (op, operands) {
            (Op::Select, &[_, a, b]) if a == b => Some(a),
            (Op::Select, &[condition, a, b]) => self.as_constant(condition).map(|truth| if truth == 1 { a } else { b }),
            (Op::Offset, &[pointer, bytes]) => (self.as_constant(bytes)? == 0).then_some(pointer),
            (Op::Cast(cast), &[a]) => match (self.as_constant(a), self.ty(a)) {
                (Some(bits), from) if is_small(from) && is_small(ty) => match cast {
                    Cast::Truncate | Cast::ZeroExtend | Cast::Bits => Some(self.constant(ty, bits)),
                    Cast::SignExtend => Some(self.constant(ty, from.signed(bits) as u64)),
                    _ => None,
                },
                _ => self.undo_cast(cast, ty, a),
            },
            (Op::Binary(Binary::Shl | Binary::LShr), &[a, b]) if self.as_constant(b) == Some(0) => Some(a),
            (Op::Binary(op), &[a, b]) if is_small(ty) => self.fold_binary(op, ty, a, b),
            (Op::Compare(comparison), &[a, b]) if is_small(self.ty(a)) => {
                let (ty, a, b) = (self.ty(a), self.as_constant(a)?, self.as_constant(b)?);
                match comparison {
                    Comparison::Unsigned(relation) => Some(self.boolean(holds(relation, a, b))),
                    Comparison::Signed(relation) => Some(self.boolean(holds(relation, ty.signed(a), ty.signed(b)))),
                    _ => None,
                }
            }
            (Op::Intrinsic(intrinsic), &[a, b]) if is_small(ty) => {
                let (a, b) = (self.as_constant(a)?, self.as_constant(b)?);
                let extremes = [(intrinsic::UMIN, a.min(b)), (intrinsic::UMAX, a.max(b))];
                extremes.into_iter().find(|extreme| extreme.0 == intrinsic).map(|extreme| self.constant(ty, extreme.1))
            }
            _ => None,
        }
    }

    fn undo_cast(&self, outer: Cast, ty: Type, operand: Value) -> Option<Value> {
        let Node { op: Op::Cast(inner), operands, .. } = self.node(operand) else { return None };
        match (inner, outer) {
            (Cast::Bits, Cast::Bits) => Some(self.bitcast(operands[0], ty)),
            (Cast::ZeroExtend | Cast::SignExtend, Cast::Truncate) | (Cast::IntToPointer, Cast::PointerToInt) => {
                (self.ty(operands[0]) == ty).then_some(operands[0])
            }
            _ => None,
        }
    }

    fn fold_binary(&self, op: Binary, ty: Type, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let in_range = |amount: u64| amount < ty.bits().into();
        let bits = match (op, self.as_constant(a), self.as_constant(b)) {
            (Add, Some(a), Some(b)) => a.wrapping_add(b),
            (Sub, Some(a), Some(b)) => a.wrapping_sub(b),
            (Mul, Some(a), Some(b)) => a.wrapping_mul(b),
            (And, Some(a), Some(b)) => a & b,
            (Or, Some(a), Some(b)) => a | b,
            (Xor, Some(a), Some(b)) => a ^ b,
            (Shl, Some(a), Some(b)) if in_range(b) => a << b,
            (LShr, Some(a), Some(b)) if in_range(b) => a >> b,
            (AShr, Some(a), Some(b)) if in_range(b) => (ty.signed(a) >> b) as u64,
            (And | Mul, Some(0), _) | (And | Mul, _, Some(0)) => 0,
            (Add | Sub | Or | Xor | Shl | LShr | AShr, _, Some(0)) | (Mul, _, Some(1)) => return Some(a),
            (Add | Or | Xor, Some(0), _) => return Some(b),
            (And, _, Some(mask)) if mask == ty.mask() => return Some(a),
            (And, Some(mask), _) if mask == ty.mask() => return Some(b),
            _ => return None,
        };
        Some(self.constant(ty, bits))
    }
}

fn holds<T: Ord>(relation: Relation, a: T, b: T) -> bool {
    match relation {
        Relation::Eq => a == b,
        Relation::Ne => a != b,
        Relation::Lt => a < b,
        Relation::Le => a <= b,
        Relation::Gt => a > b,
        Relation::Ge => a >= b,
    }
}
