//! How LLVM spells names, types, constants and orders.

use std::fmt::{self, Display, Formatter};

use crate::abi::ADDRESS_TABLE;
use crate::ir::*;

/// A name from PTX, with nothing left in it that is syntax in IR or in assembly.
pub fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The number keeps names apart, and the dots keep them from the kernel's.
pub struct GlobalName<'a>(pub &'a Module, pub Global);

impl Display for GlobalName<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.0.globals[self.1] {
            GlobalData { kind: GlobalKind::AddressTable, .. } => write!(f, "@{ADDRESS_TABLE}"),
            global => write!(f, "@data.{}.{}", self.1.index(), plain_name(&global.name)),
        }
    }
}

pub struct FunctionName<'a>(pub &'a Module, pub FunctionId);

impl Display for FunctionName<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let name = &self.0.functions[self.1].name;
        match self.1 {
            FunctionId::KERNEL => write!(f, "@{}", super::kernel_symbol(name)),
            id => write!(f, "@func.{}.{}", id.index(), plain_name(name)),
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.scalar {
            _ if self.lanes > 1 => write!(f, "<{} x {}>", self.lanes, self.element()),
            Scalar::Void => f.write_str("void"),
            Scalar::Int(bits) => write!(f, "i{bits}"),
            Scalar::Float(16) => f.write_str("half"),
            Scalar::Float(32) => f.write_str("float"),
            Scalar::Float(_) => f.write_str("double"),
            Scalar::Pointer(Space::Generic) => f.write_str("ptr"),
            Scalar::Pointer(space) => write!(f, "ptr addrspace({})", space as u32),
        }
    }
}

/// A type as a part of an intrinsic's name.
pub fn mangled(ty: Type) -> String {
    let lanes = if ty.lanes > 1 { format!("v{}", ty.lanes) } else { String::new() };
    format!("{lanes}{}{}", if ty.is_float() { 'f' } else { 'i' }, ty.element().bits())
}

pub struct Literal(pub Type, pub u64);

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self(ty, bits) = *self;
        match ty {
            _ if ty.lanes > 1 => {
                let lane = format!("{} {}", ty.element(), Literal(ty.element(), bits));
                write!(f, "<{}>", vec![lane; ty.lanes.into()].join(", "))
            }
            BOOL => write!(f, "{}", bits == 1),
            _ if ty.bits() > 64 => write!(f, "{bits}"),
            F16 => write!(f, "0xH{bits:04X}"),
            // A float is written as the double of the same value, which would lose a signalling NaN.
            F32 if f32::from_bits(bits as u32).is_nan() => write!(f, "bitcast (i32 {} to float)", bits as i32),
            F32 => write!(f, "0x{:016X}", widened(bits as u32)),
            F64 => write!(f, "0x{bits:016X}"),
            _ => write!(f, "{}", ty.signed(bits)),
        }
    }
}

/// The f64 bits of an f32. The host's own conversion would do, if no program set its FPU to flush subnormals.
fn widened(bits: u32) -> u64 {
    let magnitude = match bits & 0x7fff_ffff {
        subnormal @ ..0x0080_0000 => f64::from(subnormal) * 2f64.powi(-149),
        normal => f32::from_bits(normal).into(),
    };
    u64::from(bits >> 31) << 63 | magnitude.to_bits()
}

/// With a leading space.
pub struct Ordering(pub Order, pub Scope);

impl Display for Ordering {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self.1 {
            Scope::Warp => " syncscope(\"wavefront\")",
            Scope::Block => " syncscope(\"workgroup\")",
            Scope::Device => " syncscope(\"agent\")",
            Scope::System => "",
        })?;
        f.write_str(match self.0 {
            Order::Relaxed => " monotonic",
            Order::Acquire => " acquire",
            Order::Release => " release",
            Order::AcquireRelease => " acq_rel",
            Order::Sequential => " seq_cst",
        })
    }
}

pub fn comparison(comparison: Comparison) -> String {
    let (instruction, prefix, relation) = match comparison {
        Comparison::Unsigned(relation @ (Relation::Eq | Relation::Ne))
        | Comparison::Signed(relation @ (Relation::Eq | Relation::Ne)) => ("icmp", "", relation),
        Comparison::Unsigned(relation) => ("icmp", "u", relation),
        Comparison::Signed(relation) => ("icmp", "s", relation),
        Comparison::Ordered(relation) => ("fcmp", "o", relation),
        Comparison::Unordered(relation) => ("fcmp", "u", relation),
        Comparison::EitherNan => return "fcmp uno".into(),
    };
    format!("{instruction} {prefix}{}", ["eq", "ne", "lt", "le", "gt", "ge"][relation as usize])
}

pub fn binary(op: Binary) -> &'static str {
    match op {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::UDiv => "udiv",
        Binary::SDiv => "sdiv",
        Binary::URem => "urem",
        Binary::SRem => "srem",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::LShr => "lshr",
        Binary::AShr => "ashr",
    }
}

pub fn cast(cast: Cast) -> &'static str {
    match cast {
        Cast::Truncate => "trunc",
        Cast::ZeroExtend => "zext",
        Cast::SignExtend => "sext",
        Cast::FloatTruncate => "fptrunc",
        Cast::FloatExtend => "fpext",
        Cast::UnsignedToFloat => "uitofp",
        Cast::SignedToFloat => "sitofp",
        Cast::FloatToUnsigned => "fptoui",
        Cast::FloatToSigned => "fptosi",
        Cast::Bits => "bitcast",
        Cast::IntToPointer => "inttoptr",
        Cast::PointerToInt => "ptrtoint",
        Cast::AddressSpace => "addrspacecast",
    }
}

pub fn atomic(op: AtomicOp) -> &'static str {
    match op {
        AtomicOp::Exchange => "xchg",
        AtomicOp::Increment => "uinc_wrap",
        AtomicOp::Decrement => "udec_wrap",
        AtomicOp::FloatAdd => "fadd",
        AtomicOp::Combine(reduction) => match reduction {
            Reduction::Add => "add",
            Reduction::And => "and",
            Reduction::Or => "or",
            Reduction::Xor => "xor",
            Reduction::UMin => "umin",
            Reduction::UMax => "umax",
            Reduction::SMin => "min",
            Reduction::SMax => "max",
        },
    }
}
