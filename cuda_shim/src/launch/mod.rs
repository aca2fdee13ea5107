//! A kernel launch: checked as CUDA checks it, since HIP lets much through, and packed into one argument.

pub mod api;
mod arguments;
pub mod occupancy;
mod own_memory;
pub mod recent;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use arguments::Arguments;
use hip_backend::hip::{self, Geometry};
use jit::abi::Trailer;
use own_memory::OwnMemory;

use crate::abi::{Array, Code};
use crate::context::services::DEFAULT_STACK_BYTES;
use crate::device::attributes::{MAX_BLOCK, MAX_GRID};
use crate::driver;
use crate::error::{Result, require, unsupported};
use crate::module::function::Function;
use crate::stream::Stream;

/// HIP 6.3 cuts a larger stack to this without a word.
const MAX_STACK_BYTES: u64 = 16 << 10;
/// The same source needs larger frames on AMD, whose calls save whole vector registers.
const STACK_GROWTH: u64 = 4;

#[derive(Clone)]
pub struct Launch {
    pub function: Function,
    pub geometry: Geometry,
    pub arguments: Arguments,
}

struct PlainCode {
    function: Arc<hip::Function>,
    own_memory: Option<OwnMemory>,
}

fn volume(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).product()
}

fn block_threads(geometry: &Geometry) -> u32 {
    volume(geometry.block) as u32
}

#[inline]
fn is_within(sizes: [u32; 3], limits: [u32; 3]) -> bool {
    (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]))
}

#[inline]
fn is_grid_valid(geometry: &Geometry) -> bool {
    is_within(geometry.grid, MAX_GRID) && geometry.grid[0].checked_mul(geometry.block[0]).is_some()
}

impl Launch {
    pub fn new(
        function: Function,
        geometry: Geometry,
        parameters: Array<Array<u8>>,
        extra: Array<Array<u8>>,
    ) -> Result<Self> {
        let arguments = Arguments::pack(function.interface(), parameters, extra)?;
        Self { function, geometry, arguments }.completed()
    }

    /// Checks the geometry, and writes the trailer for it.
    pub fn completed(mut self) -> Result<Self> {
        self.check_geometry()?;
        let (_, code) = self.function.loaded(block_threads(&self.geometry))?;
        let module = &self.function.module;
        let of_context = module.context.services.trailer(&code.linkage, &self.geometry)?;
        self.arguments.set_trailer(Trailer { variables: module.variables.range_on_device(), ..of_context });
        Ok(self)
    }

    fn check_geometry(&self) -> Result {
        let (Geometry { grid, block, dynamic_shared_bytes, cooperative }, function) = (self.geometry, &self.function);
        require(is_within(grid, MAX_GRID) && is_within(block, MAX_BLOCK))?;
        let compiled = function.compiled()?;
        require(volume(block) <= compiled.max_block_threads.into())?;
        require(function.interface().required_block.is_none_or(|required| required == block))?;
        require(dynamic_shared_bytes <= compiled.max_dynamic_shared_bytes.load(Ordering::Relaxed))?;
        if !is_grid_valid(&self.geometry) {
            return Err(unsupported("a launch with 2^32 or more threads along x"));
        }
        if cooperative {
            let resident =
                occupancy::resident_blocks(function, block_threads(&self.geometry), dynamic_shared_bytes as usize)?;
            let room = u64::from(resident) * u64::from(function.device().properties.multiprocessors);
            Code::COOPERATIVE_LAUNCH_TOO_LARGE.unless(volume(grid) <= room)?;
        }
        Ok(())
    }

    pub fn run(&self, stream: &Stream) -> Result {
        if self.function.device() != stream.context.device {
            return Err(unsupported("a graph with kernels of another device than its stream's"));
        }
        let (function, code) = self.function.loaded(block_threads(&self.geometry))?;
        if code.resources.dynamic_stack {
            self.provide_stack(code.resources.scratch_bytes.into())?;
        }
        let mut arguments = Cow::Borrowed(&self.arguments);
        if let Some(own_memory) = OwnMemory::wanted_by(&code.linkage, self.function.device()) {
            own_memory.describe(arguments.to_mut());
        }
        // SAFETY: every translated kernel takes one argument, laid out as `Arguments` lays it out.
        unsafe { function.launch(&stream.queue.hip, &self.geometry, arguments.bytes()) }?;
        if driver::get()?.launches_block { stream.wait() } else { Ok(()) }
    }

    /// The kernel, if [`Self::run`] does nothing but describe its memory and hand it to HIP.
    fn plain_code(&self) -> Result<Option<PlainCode>> {
        let (function, code) = self.function.loaded(block_threads(&self.geometry))?;
        let needs_more = self.geometry.cooperative || code.resources.dynamic_stack || driver::get()?.launches_block;
        let own_memory = OwnMemory::wanted_by(&code.linkage, self.function.device());
        Ok((!needs_more).then(|| PlainCode { function: function.clone(), own_memory }))
    }

    /// HIP takes its limit for the whole stack, the kernel's own frame included.
    fn provide_stack(&self, frame_bytes: u64) -> Result {
        let wanted = self.function.module.context.services.stack_bytes.load(Ordering::Relaxed);
        if wanted > MAX_STACK_BYTES || frame_bytes + DEFAULT_STACK_BYTES > MAX_STACK_BYTES {
            return Err(Code::LAUNCH_OUT_OF_RESOURCES.because(format!(
                "kernel `{}` recurses or calls through pointers, with a frame of {frame_bytes} bytes and a stack limit \
                 of {wanted}, and such a thread gets at most {MAX_STACK_BYTES}. Lower the limit, or use \
                 smaller local arrays.",
                self.function.interface().name
            )));
        }
        let bytes = (frame_bytes + wanted.max(DEFAULT_STACK_BYTES) * STACK_GROWTH).min(MAX_STACK_BYTES);
        self.function.device().raise_stack_to(bytes)
    }
}
