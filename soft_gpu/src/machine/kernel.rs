//! Lane-wise operations: a function of one lane's values, typed by its Rust signature and applied to a wave.

use super::op::{Handlers, Op, handler};
use super::simd::Simd;
use super::wave::{WIDEST, Wave};
use super::{LANES, Row, lanes};
use crate::isa::Type;

/// Takes the bits of three sources and the operation's immediate. Gives the result's bits and a flag.
pub type LaneFn = fn(u64, u64, u64, u32) -> (u64, bool);

#[derive(Clone, Copy)]
pub struct Signature {
    pub dst: Type,
    pub has_flag: bool,
    pub src: [Type; 3],
}

pub struct Kernel {
    pub signature: Signature,
    pub lane: LaneFn,
    pub handlers: Handlers,
}

/// A Rust type that stands for an operand.
pub trait Value: Sized {
    const TYPE: Type;
    const HAS_FLAG: bool = false;
    fn from_lane(bits: u64) -> Self;
    fn into_lane(self) -> (u64, bool);
}

/// Two 16-bit floats in one register.
#[derive(Clone, Copy)]
pub struct Halves(pub u32);

/// Two brain floats in one register.
#[derive(Clone, Copy)]
pub struct Brains(pub u32);

/// A result that is only a flag.
pub struct Flag(pub bool);

macro_rules! values {
    ($($rust:ty: $ty:ident, |$bits:ident| $from:expr, |$value:ident| $into:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn from_lane($bits: u64) -> Self {
                $from
            }
            #[inline(always)]
            fn into_lane(self) -> (u64, bool) {
                let $value = self;
                ($into, false)
            }
        }
    )*};
}

values! {
    (): None, |_bits| (), |_value| 0;
    bool: Mask, |bits| bits != 0, |value| value.into();
    u16: B16, |bits| bits as u16, |value| value.into();
    i16: B16, |bits| bits as i16, |value| (value as u16).into();
    u32: B32, |bits| bits as u32, |value| value.into();
    i32: B32, |bits| bits as i32, |value| (value as u32).into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: B64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
    Halves: PackedF16, |bits| Halves(bits as u32), |value| value.0.into();
    Brains: PackedBf16, |bits| Brains(bits as u32), |value| value.0.into();
}

impl<T: Value> Value for (T, bool) {
    const TYPE: Type = T::TYPE;
    const HAS_FLAG: bool = true;
    #[inline(always)]
    fn from_lane(bits: u64) -> Self {
        (T::from_lane(bits), false)
    }
    #[inline(always)]
    fn into_lane(self) -> (u64, bool) {
        (self.0.into_lane().0, self.1)
    }
}

impl Value for Flag {
    const TYPE: Type = Type::None;
    const HAS_FLAG: bool = true;
    #[inline(always)]
    fn from_lane(bits: u64) -> Self {
        Flag(bits != 0)
    }
    #[inline(always)]
    fn into_lane(self) -> (u64, bool) {
        (0, self.0)
    }
}

#[inline(always)]
fn load(rows: &[Row; WIDEST], ty: Type, lane: usize) -> u64 {
    match ty {
        Type::None => 0,
        Type::Mask => (rows[0][0] & 1 << lane != 0).into(),
        Type::B64 | Type::I64 | Type::F64 => u64::from(rows[1][lane]) << 32 | u64::from(rows[0][lane]),
        _ => rows[0][lane].into(),
    }
}

/// A kernel as a type, so that its loop is compiled around it.
pub trait Inlined {
    const SIGNATURE: Signature;
    fn lane(a: u64, b: u64, c: u64, immediate: u32) -> (u64, bool);
}

/// Computes every lane, and keeps the active ones. The immediate inverts a result that is only a flag.
#[inline(always)]
pub fn run_vectorised<S: Simd, K: Inlined>(wave: &mut Wave, op: &Op) {
    let Signature { dst, has_flag, src } = K::SIGNATURE;
    let (a, b, c) = (wave.rows(op.src[0]), wave.rows(op.src[1]), wave.rows(op.src[2]));
    let (mut low, mut high, mut flags) = ([0; LANES], [0; LANES], [0; LANES]);
    let mut lane = 0;
    while lane < LANES {
        let (value, flag) = K::lane(load(a, src[0], lane), load(b, src[1], lane), load(c, src[2], lane), op.immediate);
        (low[lane], high[lane], flags[lane]) = (value as u32, (value >> 32) as u32, if flag { !0 } else { 0 });
        lane += 1;
    }
    let mask = wave.row(op.mask)[0];
    if const { K::SIGNATURE.dst.words() > 0 } {
        S::store(&mut wave.rows_mut(op.dst)[0], &low, mask);
    }
    if const { K::SIGNATURE.dst.words() > 1 } {
        S::store(&mut wave.rows_mut(op.dst)[1], &high, mask);
    }
    if has_flag {
        let inverted = if dst.words() == 0 { op.immediate } else { 0 };
        wave.set(op.flags, (S::signs(&flags) ^ inverted) & mask);
    }
}

/// Calls the kernel for each active lane: the way of rare instructions, and of CPUs without AVX2.
pub const LANE_BY_LANE: Handlers = handler!(|wave, op, memory| if let Some(kernel) = op.kernel {
    let Signature { dst, has_flag, src } = kernel.signature;
    let (mask, mut flags) = (wave.get(op.mask), 0);
    for lane in lanes(mask) {
        let source = |index: usize| load(wave.rows(op.src[index]), src[index], lane);
        let (value, flag) = (kernel.lane)(source(0), source(1), source(2), op.immediate);
        for word in 0..usize::from(dst.words()) {
            wave.rows_mut(op.dst)[word][lane] = (value >> (32 * word)) as u32;
        }
        flags |= u32::from(flag) << lane;
    }
    if has_flag {
        wave.set(op.flags, (flags ^ if dst == Type::None { op.immediate } else { 0 }) & mask);
    }
});

/// Makes a `&'static Kernel` of a typed closure. A name after `;` receives the operation's immediate.
macro_rules! kernel {
    ($speed:ident |$a:ident: $ta:ty $(; $i:ident)?| -> $td:ty $body:block) => {
        $crate::machine::kernel::kernel!($speed |$a: $ta, _b: (), _c: () $(; $i)?| -> $td $body)
    };
    ($speed:ident |$a:ident: $ta:ty, $b:ident: $tb:ty $(; $i:ident)?| -> $td:ty $body:block) => {
        $crate::machine::kernel::kernel!($speed |$a: $ta, $b: $tb, _c: () $(; $i)?| -> $td $body)
    };
    ($speed:ident |$a:ident: $ta:ty, $b:ident: $tb:ty, $c:ident: $tc:ty $(; $i:ident)?| -> $td:ty $body:block) => {{
        use $crate::machine::kernel::{Inlined, Kernel, Signature, Value};
        struct This;
        impl Inlined for This {
            const SIGNATURE: Signature = Signature {
                dst: <$td>::TYPE,
                has_flag: <$td>::HAS_FLAG,
                src: [<$ta>::TYPE, <$tb>::TYPE, <$tc>::TYPE],
            };
            #[inline(always)]
            fn lane(a: u64, b: u64, c: u64, _immediate: u32) -> (u64, bool) {
                let ($a, $b, $c) = (<$ta>::from_lane(a), <$tb>::from_lane(b), <$tc>::from_lane(c));
                $(let $i = _immediate;)?
                <$td>::into_lane($body)
            }
        }
        static KERNEL: Kernel = Kernel {
            signature: This::SIGNATURE,
            lane: This::lane,
            handlers: $crate::machine::kernel::kernel!(@$speed This),
        };
        &KERNEL
    }};
    (@rare $this:ident) => { $crate::machine::kernel::LANE_BY_LANE };
    (@common $this:ident) => {
        $crate::machine::op::handler!(
            portable = $crate::machine::kernel::LANE_BY_LANE.0[0],
            <S> |wave, op, memory| $crate::machine::kernel::run_vectorised::<S, $this>(wave, op)
        )
    };
}
pub(crate) use kernel;

/// A kernel that is vectorised, at the price of compile time.
macro_rules! common {
    ($($closure:tt)*) => { $crate::machine::kernel::kernel!(common $($closure)*) };
}
pub(crate) use common;

/// A kernel that runs lane by lane.
macro_rules! rare {
    ($($closure:tt)*) => { $crate::machine::kernel::kernel!(rare $($closure)*) };
}
pub(crate) use rare;
