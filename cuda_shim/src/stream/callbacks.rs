//! Host code in a stream. Each piece is called exactly once, even if the work before it never ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use hip_backend::hip;
use parking_lot::Mutex;

use super::Stream;
use crate::abi::Code;
use crate::context::waiting::explain;
use crate::error::{Error, Result};
use crate::handles::{Handle, new_handle};

type Callback = Box<dyn FnOnce(Code) + Send>;

static PENDING: Mutex<BTreeMap<Handle, Callback>> = Mutex::new(BTreeMap::new());

impl Stream {
    /// Runs `function` when the work so far is done, and gives it the context's state.
    pub fn call(&self, function: impl FnOnce(Code) + Send + 'static) -> Result {
        // If HIP's thread were the last to hold the context, it would call HIP from a callback.
        let (id, context) = (new_handle(), Arc::downgrade(&self.context));
        PENDING.lock().insert(id, Box::new(function));
        let queued = self.queue.hip.call(move || {
            let function = PENDING.lock().remove(&id);
            if let Some(function) = function {
                function(
                    context.upgrade().and_then(|context| context.notice().err()).map_or(Code::SUCCESS, Error::tell),
                );
            }
        });
        // A fault just now may have come too early to see this one.
        hip::fault().inspect(|&fault| deliver_after(fault));
        Ok(queued.inspect_err(|_| drop(PENDING.lock().remove(&id)))?)
    }
}

/// A faulted queue never reaches its callbacks. They get a thread, since this one may be HSA's.
pub fn deliver_after(fault: hip::Fault) {
    let pending = std::mem::take(&mut *PENDING.lock());
    let deliver = move || pending.into_values().for_each(|function| function(explain(fault).0));
    std::thread::Builder::new().spawn(deliver).ok();
}
