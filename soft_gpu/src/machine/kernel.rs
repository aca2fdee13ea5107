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
    /// It computes on the two words of 64-bit operands apart.
    pub split: bool,
}

impl Signature {
    /// Whether it has lanes of anything but 64-bit values, which must stay lined up with those.
    const fn has_narrow_lanes(&self) -> bool {
        let [a, b, c] = self.src;
        self.has_flag || self.dst.words() == 1 || a.words() == 1 || b.words() == 1 || c.words() == 1
    }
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
    const SPLIT: bool = false;
    fn from_lane(bits: u64) -> Self;
    fn into_lane(self) -> (u64, bool);
}

/// Two 16-bit floats in one register.
#[derive(Clone, Copy)]
pub struct Halves(pub u32);

/// Two bf16 values in one register.
#[derive(Clone, Copy)]
pub struct Bf16Pair(pub u32);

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
    bool: Mask, |bits| (bits as i32) < 0, |value| value.into();
    u16: B16, |bits| bits as u16, |value| value.into();
    i16: B16, |bits| bits as i16, |value| (value as u16).into();
    u32: B32, |bits| bits as u32, |value| value.into();
    i32: B32, |bits| bits as i32, |value| (value as u32).into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: B64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
    Halves: PackedF16, |bits| Halves(bits as u32), |value| value.0.into();
    Bf16Pair: PackedBf16, |bits| Bf16Pair(bits as u32), |value| value.0.into();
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

/// A 64-bit integer as its low and its high word, which saves pairing the lanes of two registers.
#[derive(Clone, Copy)]
pub struct Words(pub u32, pub u32);

impl Value for Words {
    const TYPE: Type = Type::B64;
    const SPLIT: bool = true;
    #[inline(always)]
    fn from_lane(bits: u64) -> Self {
        Words(bits as u32, (bits >> 32) as u32)
    }
    #[inline(always)]
    fn into_lane(self) -> (u64, bool) {
        (u64::from(self.1) << 32 | u64::from(self.0), false)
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
        Type::Mask => (rows[0][0] >> lane << 31).into(),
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
/// With `USUAL`, a flag in an active lane means that the kernel does not apply: nothing is written, and the
/// answer is false.
#[inline(always)]
pub fn run_vectorised<S: Simd, K: Inlined, const USUAL: bool>(wave: &mut Wave, op: &Op) -> bool {
    let Signature { dst, has_flag, .. } = K::SIGNATURE;
    // Conditions are constant blocks, so that what a kernel does not need is never even compiled.
    macro_rules! column {
        ($index:literal) => {{
            let rows = wave.rows(op.src[$index]);
            let low =
                if const { matches!(K::SIGNATURE.src[$index], Type::Mask) } { S::expand(rows[0][0]) } else { rows[0] };
            (
                low,
                &rows[1],
                if const { K::SIGNATURE.src[$index].words() > 1 && !K::SIGNATURE.split } {
                    Some(S::join(&rows[0], &rows[1], const { K::SIGNATURE.has_narrow_lanes() }))
                } else {
                    None
                },
            )
        }};
    }
    macro_rules! at {
        ($column:ident, $index:literal, $lane:ident) => {
            if const { K::SIGNATURE.src[$index].words() < 2 } {
                u64::from($column.0[$lane])
            } else if let Some(joined) = &$column.2 {
                joined[$lane]
            } else {
                u64::from($column.1[$lane]) << 32 | u64::from($column.0[$lane])
            }
        };
    }
    let (a, b, c) = (column!(0), column!(1), column!(2));
    let (mut halves, mut wide, mut flags) = ([[0; LANES]; 2], [0; LANES], [0; LANES]);
    let mut lane = 0;
    while lane < LANES {
        let (value, flag) = K::lane(at!(a, 0, lane), at!(b, 1, lane), at!(c, 2, lane), op.immediate);
        if const { K::SIGNATURE.dst.words() > 1 && !K::SIGNATURE.split } {
            wide[lane] = value;
        } else {
            (halves[0][lane], halves[1][lane]) = (value as u32, (value >> 32) as u32);
        }
        flags[lane] = if flag { !0 } else { 0 };
        lane += 1;
    }
    if const { K::SIGNATURE.dst.words() > 1 && !K::SIGNATURE.split } {
        halves = S::split(&wide, const { K::SIGNATURE.has_narrow_lanes() });
    }
    let mask = wave.get(op.mask);
    if USUAL && S::signs(&flags) & mask != 0 {
        return false;
    }
    if const { K::SIGNATURE.dst.words() > 0 } {
        S::store(&mut wave.rows_mut(op.dst)[0], &halves[0], mask);
    }
    if const { K::SIGNATURE.dst.words() > 1 } {
        S::store(&mut wave.rows_mut(op.dst)[1], &halves[1], mask);
    }
    if has_flag {
        let inverted = if dst.words() == 0 { op.immediate } else { 0 };
        wave.set(op.flags, (S::signs(&flags) ^ inverted) & mask);
    }
    true
}

/// Calls the kernel for each active lane: the way of rare instructions, and of CPUs without AVX2.
pub const LANE_BY_LANE: Handlers = handler!(|wave, op, memory| if let Some(kernel) = op.kernel {
    let Signature { dst, has_flag, src, .. } = kernel.signature;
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
                split: <$ta>::SPLIT || <$tb>::SPLIT || <$tc>::SPLIT,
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
            <S> |wave, op, memory| $crate::machine::kernel::run_vectorised::<S, $this, false>(wave, op)
        )
    };
    (@usual $this:ident) => {
        $crate::machine::op::handler!(
            portable = $crate::machine::kernel::LANE_BY_LANE.0[0],
            <S> |wave, op, memory| if !$crate::machine::kernel::run_vectorised::<S, $this, true>(wave, op)
                && let Some(general) = op.kernel
            {
                $crate::machine::op::run_with(general.handlers, wave, op, memory)?;
            }
        )
    };
}
pub(crate) use kernel;

/// A kernel that is vectorised, at the price of compile time.
macro_rules! common {
    ($($closure:tt)*) => { $crate::machine::kernel::kernel!(common $($closure)*) };
}
pub(crate) use common;

/// A vectorised kernel for the inputs that an instruction usually gets. It flags the others, and a wave that has
/// any is left to the operation's own kernel. For usual inputs, that kernel must set no flag.
macro_rules! usual {
    ($($closure:tt)*) => { $crate::machine::kernel::kernel!(usual $($closure)*) };
}
pub(crate) use usual;

/// A kernel that runs lane by lane.
macro_rules! rare {
    ($($closure:tt)*) => { $crate::machine::kernel::kernel!(rare $($closure)*) };
}
pub(crate) use rare;
