//! Kernels that run one after another, again and again. HIP prepares their packets once.

use std::ptr::{null, null_mut};

use super::{Function, Geometry, Result, Stream, call, ffi, query, release};

/// Drop it only when its launches have finished, and before its kernels.
#[derive(Debug)]
pub struct KernelChain(ffi::Handle);

struct Graph(ffi::Handle);

impl KernelChain {
    /// Some versions of HIP make a stream for each chain, which takes a free hardware queue.
    ///
    /// # Safety
    /// As [`Function::launch`], for each kernel. All are of one device, and none is cooperative.
    pub unsafe fn new<'a>(kernels: impl IntoIterator<Item = (&'a Function, &'a Geometry, &'a [u8])>) -> Result<Self> {
        // SAFETY: the results go to locals, and HIP copies each argument before it returns.
        unsafe {
            let (graph, mut last) = (Graph(query!(hipGraphCreate(0))?), None);
            for (function, geometry, argument) in kernels {
                let node = ffi::KernelNode {
                    block: geometry.block,
                    extra: null(),
                    function: function.selected()?,
                    grid: geometry.grid,
                    arguments: &argument.as_ptr(),
                    shared_bytes: geometry.dynamic_shared_bytes,
                };
                let after = last.as_ref().map_or(null(), std::ptr::from_ref);
                last = Some(query!(hipGraphAddKernelNode(graph.0, after, last.is_some().into(), &node))?);
            }
            query!(hipGraphInstantiate(graph.0, null_mut(), null_mut(), 0)).map(Self)
        }
    }

    /// # Safety
    /// Its kernels must still be loaded, and may write whatever they can reach.
    pub unsafe fn launch(&self, stream: &Stream) -> Result<()> {
        let stream = stream.selected()?;
        // SAFETY: both are live.
        unsafe { call!(hipGraphLaunch(self.0, stream)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this is the graph's only owner, and an executable has a copy of its own.
        unsafe { release!(hipGraphDestroy(self.0)) }
    }
}

impl Drop for KernelChain {
    fn drop(&mut self) {
        // SAFETY: this is the executable's only owner.
        unsafe { release!(hipGraphExecDestroy(self.0)) }
    }
}
