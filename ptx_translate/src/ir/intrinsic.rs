//! The LLVM intrinsics that we use. All exist from LLVM 19 on, and all but RDNA 3's WMMA for every supported GPU.

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic {
    /// Without `llvm.`. `$r` stands for the result's type, and `$a` for the first operand's.
    pub name: &'static str,
    pub has_effect: bool,
    pub lanes: Lanes,
}

/// How the result varies between the lanes of a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    LikeOperands,
    Uniform,
    Varying,
}

macro_rules! intrinsics {
    ($list:ident: $($constant:ident = $name:literal, $lanes:ident, $has_effect:literal;)*) => {
        $(pub const $constant: &Intrinsic = &Intrinsic { name: $name, has_effect: $has_effect, lanes: Lanes::$lanes };)*
        #[cfg(test)]
        pub const $list: &[&Intrinsic] = &[$($constant),*];
    };
    ($list:ident: $($constant:ident = $name:literal;)*) => {
        intrinsics!($list: $($constant = $name, LikeOperands, false;)*);
    };
}

intrinsics! {
    LIKE_OPERANDS:
    SMIN = "smin.$r";
    SMAX = "smax.$r";
    UMIN = "umin.$r";
    UMAX = "umax.$r";
    ABS = "abs.$r";
    SADD_SAT = "sadd.sat.$r";
    SSUB_SAT = "ssub.sat.$r";
    UADD_SAT = "uadd.sat.$r";
    USUB_SAT = "usub.sat.$r";
    POPCOUNT = "ctpop.$r";
    LEADING_ZEROS = "ctlz.$r";
    TRAILING_ZEROS = "cttz.$r";
    REVERSE_BITS = "bitreverse.$r";
    FUNNEL_LEFT = "fshl.$r";
    FUNNEL_RIGHT = "fshr.$r";
    PERMUTE_BYTES = "amdgcn.perm";
    SIGNED_DOT_4 = "amdgcn.sdot4";
    UNSIGNED_DOT_4 = "amdgcn.udot4";
    MIXED_DOT_4 = "amdgcn.sudot4";
    FMA = "fma.$r";
    FABS = "fabs.$r";
    COPYSIGN = "copysign.$r";
    MINNUM = "minnum.$r";
    MAXNUM = "maxnum.$r";
    CANONICALIZE = "canonicalize.$r";
    SQRT = "sqrt.$r";
    FLOOR = "floor.$r";
    CEIL = "ceil.$r";
    TRUNC = "trunc.$r";
    ROUND_EVEN = "roundeven.$r";
    LDEXP = "ldexp.$r.i32";
    MANTISSA = "amdgcn.frexp.mant.$r";
    EXPONENT = "amdgcn.frexp.exp.$r.$a";
    IS_CLASS = "is.fpclass.$a";
    FLOAT_TO_SIGNED = "fptosi.sat.$r.$a";
    FLOAT_TO_UNSIGNED = "fptoui.sat.$r.$a";
    FAST_RCP = "amdgcn.rcp.$r";
    FAST_RSQRT = "amdgcn.rsq.$r";
    FAST_SQRT = "amdgcn.sqrt.$r";
    FAST_EXP2 = "amdgcn.exp2.$r";
    FAST_LOG2 = "amdgcn.log.$r";
    SIN_OF_TURNS = "amdgcn.sin.$r";
    COS_OF_TURNS = "amdgcn.cos.$r";
    CUBE_FACE = "amdgcn.cubeid";
    CUBE_S = "amdgcn.cubesc";
    CUBE_T = "amdgcn.cubetc";
    CUBE_MAJOR = "amdgcn.cubema";
    LOAD_FROM_BUFFER = "amdgcn.struct.buffer.load.format.$r";
    IS_SHARED = "amdgcn.is.shared";
    IS_LOCAL = "amdgcn.is.private";
    BLOCK_X = "amdgcn.workgroup.id.x";
    BLOCK_Y = "amdgcn.workgroup.id.y";
    BLOCK_Z = "amdgcn.workgroup.id.z";
    HIDDEN_ARGUMENTS = "amdgcn.implicitarg.ptr";
    STATIC_SHARED_BYTES = "amdgcn.groupstaticsize";
    DISPATCH_ID = "amdgcn.dispatch.id";
    PERMUTE_LANES = "amdgcn.ds.bpermute";
}

intrinsics! {
    OTHERS:
    THREAD_X = "amdgcn.workitem.id.x", Varying, false;
    THREAD_Y = "amdgcn.workitem.id.y", Varying, false;
    THREAD_Z = "amdgcn.workitem.id.z", Varying, false;
    COUNT_LOWER_LANES = "amdgcn.mbcnt.lo", Varying, false;
    MOVE_WITHIN_ROWS = "amdgcn.update.dpp.$r", Varying, false;
    MOVE_ACROSS_ROWS = "amdgcn.permlanex16.$r", Varying, false;
    WMMA_HALF = "amdgcn.wmma.f32.16x16x16.f16.$r.$a", Varying, false;
    WMMA_INTO_HALF = "amdgcn.wmma.f16.16x16x16.f16.$r.$a", Varying, false;
    WMMA_BF16 = "amdgcn.wmma.f32.16x16x16.bf16.$r.$a", Varying, false;
    WMMA_BYTES = "amdgcn.wmma.i32.16x16x16.iu8.$r.v4i32", Varying, false;
    WMMA_NIBBLES = "amdgcn.wmma.i32.16x16x16.iu4.$r.v2i32", Varying, false;
    BALLOT = "amdgcn.ballot.$r", Uniform, false;
    READ_LANE = "amdgcn.readlane.$r", Uniform, false;
    STEADY_COUNTER = "readsteadycounter", Uniform, true;
    BLOCK_BARRIER = "amdgcn.s.barrier", Uniform, true;
    WAVE_BARRIER = "amdgcn.wave.barrier", Uniform, true;
    SCHEDULING_BARRIER = "amdgcn.sched.barrier", Uniform, true;
    SLEEP = "amdgcn.s.sleep", Uniform, true;
    END_WAVE = "amdgcn.endpgm", Uniform, true;
}

/// The second operand of [`IS_CLASS`].
pub mod class {
    pub const NAN: u32 = 0x003;
    pub const INFINITE: u32 = 0x204;
    pub const NORMAL: u32 = 0x108;
    pub const SUBNORMAL: u32 = 0x090;
    pub const ZERO: u32 = 0x060;
}
