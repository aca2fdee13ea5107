//! What surrounds every call: the checks for `cuInit` and callbacks, argument conversion, the trace, and the report of an error.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use tracing::Level;

use crate::abi::error::Result;
use crate::abi::{Argument, Code};
use crate::device::driver;
use crate::queue::IS_IN_CALLBACK;
use crate::report;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    Init,
    InitOutsideCallback,
}

pub struct Call {
    /// The start and the arguments so far, if calls are traced.
    trace: Option<(Instant, String)>,
}

impl Call {
    #[inline]
    pub fn run(name: &'static str, needs: Needs, body: impl FnOnce(&mut Self) -> Result) -> u32 {
        report::start_log();
        let mut call = Self { trace: tracing::enabled!(Level::DEBUG).then(|| (Instant::now(), String::new())) };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            if needs != Needs::Nothing {
                driver::get()?;
            }
            Code::NOT_PERMITTED.unless(needs != Needs::InitOutsideCallback || !IS_IN_CALLBACK.get())?;
            body(&mut call)
        }));
        match outcome {
            Ok(Ok(())) if call.trace.is_none() => Code::SUCCESS as u32,
            outcome => call.finish(name, outcome.ok()),
        }
    }

    /// `outcome` is absent after a panic.
    #[cold]
    fn finish(self, name: &str, outcome: Option<Result>) -> u32 {
        let outcome =
            outcome.unwrap_or_else(|| Err(Code::UNKNOWN.because(format!("{name} hit a bug. Please report it."))));
        let code = outcome.map_or_else(|error| error.tell(), |()| Code::SUCCESS);
        if let Some((start, arguments)) = self.trace {
            let line = format!(
                "{name}({}) = {} in {:.1?}",
                arguments.trim_end_matches(", "),
                code.name().to_string_lossy(),
                start.elapsed()
            );
            match code {
                Code::SUCCESS | Code::NOT_READY => tracing::trace!(target: "cuda_shim::call", "{line}"),
                _ => tracing::debug!(target: "cuda_shim::call", "{line}"),
            }
        }
        code as u32
    }

    /// # Safety
    /// As [`Argument::from_word`].
    #[inline]
    pub unsafe fn argument<T: Argument>(&mut self, name: &str, word: usize) -> Result<T> {
        if let Some((_, text)) = &mut self.trace {
            note(text, name, word & (usize::MAX >> (usize::BITS - T::BITS)));
        }
        // SAFETY: the same contract.
        unsafe { T::from_word(word) }
    }
}

#[cold]
fn note(text: &mut String, name: &str, value: usize) {
    if value >> u32::BITS == 0 { write!(text, "{name}={value}, ") } else { write!(text, "{name}={value:#x}, ") }.ok();
}

pub fn refuse(name: &'static str, feature: &str) -> u32 {
    Call::run(name, Needs::Nothing, |_| Err(crate::abi::error::unsupported(&format!("{name} ({feature})"))))
}

/// Defines a C function that calls `$function`, whose parameter types say how each argument is converted.
///
/// An argument is an integer or a pointer, which takes one machine word, unless it is declared as `name: f32`.
macro_rules! c_function {
    (@type) => { usize };
    (@type $float:ty) => { $float };
    ($(#[$attribute:meta])* $symbol:ident, $needs:ident, ($($argument:ident $(: $float:ty)?),*) => $function:expr) => {
        $(#[$attribute])*
        #[allow(unused_unsafe, unused_variables, reason = "some take no arguments")]
        unsafe extern "C" fn $symbol($($argument: $crate::exports::entry::c_function!(@type $($float)?)),*) -> u32 {
            use $crate::exports::entry::{Call, Needs};
            Call::run(stringify!($symbol), Needs::$needs, |call| {
                $($(let $argument = <$float>::to_bits($argument) as usize;)?)*
                // SAFETY: the caller passes what CUDA's manual asks for.
                $function($(unsafe { call.argument(stringify!($argument), $argument) }?),*)
            })
        }
    };
}
pub(super) use c_function;
