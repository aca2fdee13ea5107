//! Micro-operations: a handler and its operands, resolved once.
//!
//! Each handler ends by calling the next. The compiler makes that a jump, and blocks are short enough
//! that the stack holds where it does not.

use super::access::Access;
use super::fault::Stop;
use super::kernel::Kernel;
use super::memory::Memory;
use super::wave::{Slot, Source, Wave};
use crate::config::CONFIG;

pub type Outcome = Result<(), Stop>;
pub type Handler = unsafe fn(&mut Wave, Cursor<'_>, &mut Memory) -> Outcome;

/// One handler for each vector extension.
#[derive(Clone, Copy)]
pub struct Handlers(pub [Handler; 3]);

#[derive(Clone, Copy)]
pub struct Op {
    handler: Handler,
    pub src: [Source; 3],
    pub dst: Slot,
    /// Where the lanes' carries or comparison results go.
    pub flags: Slot,
    /// The lanes to write: EXEC, unless DPP leaves some out.
    pub mask: Slot,
    pub immediate: u32,
    /// Where the instruction stands in its code object.
    pub offset: u32,
    pub access: Access,
    pub kernel: Option<&'static Kernel>,
}

impl Op {
    pub fn new(handlers: Handlers, dst: Slot, sources: &[Source]) -> Op {
        Op {
            handler: handlers.0[CONFIG.simd as usize],
            src: std::array::from_fn(|index| sources.get(index).copied().unwrap_or(Source::zero())),
            dst,
            flags: Slot::SINK,
            mask: Slot::EXEC,
            immediate: 0,
            offset: 0,
            access: Access::default(),
            kernel: None,
        }
    }

    pub fn with_immediate(mut self, immediate: u32) -> Op {
        self.immediate = immediate;
        self
    }
}

/// A position in a [`Sequence`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Cursor<'a>(*const Op, std::marker::PhantomData<&'a Op>);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn op(self) -> &'a Op {
        // SAFETY: a cursor points into a sequence that is borrowed for 'a.
        unsafe { &*self.0 }
    }

    #[inline(always)]
    pub fn run_next(self, wave: &mut Wave, memory: &mut Memory) -> Outcome {
        // SAFETY: the last handler of a sequence does not come here, so another operation follows.
        // `Op::new` chose its handler for this CPU.
        unsafe {
            let next = Cursor(self.0.add(1), self.1);
            (next.op().handler)(wave, next, memory)
        }
    }
}

/// Micro-operations that end with one which returns.
pub struct Sequence(Box<[Op]>);

impl Sequence {
    pub fn new(mut ops: Vec<Op>) -> Sequence {
        ops.push(Op::new(Handlers([|_, _, _| Ok(()); 3]), Slot::SINK, &[]));
        Sequence(ops.into())
    }

    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, memory: &mut Memory) -> Outcome {
        let first = Cursor(self.0.as_ptr(), std::marker::PhantomData);
        // SAFETY: `Op::new` chose the handler for this CPU.
        unsafe { (first.op().handler)(wave, first, memory) }
    }
}

/// Makes [`Handlers`] of a body, which may use `?` to stop at a fault. With `<S>` it is compiled for each
/// vector extension.
macro_rules! handler {
    (|$wave:ident, $op:ident, $memory:ident| $body:expr) => {{
        use $crate::machine::{memory::Memory, op::{Cursor, Handlers, Outcome}, wave::Wave};
        fn run($wave: &mut Wave, cursor: Cursor<'_>, $memory: &mut Memory) -> Outcome {
            let $op = cursor.op();
            $body;
            cursor.run_next($wave, $memory)
        }
        Handlers([run; 3])
    }};
    ($(portable = $portable:expr,)? <$simd:ident> |$wave:ident, $op:ident, $memory:ident| $body:expr) => {{
        use $crate::machine::{memory::Memory, op::{Cursor, Handlers, Outcome}, wave::Wave};
        Handlers($crate::machine::simd::variants!(
            $(portable = $portable,)? $simd, ($wave: &mut Wave, cursor: Cursor<'_>, $memory: &mut Memory) -> Outcome {
                let $op = cursor.op();
                $body;
                cursor.run_next($wave, $memory)
            }
        ))
    }};
}
pub(crate) use handler;
