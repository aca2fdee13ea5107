//! A kernel made from the body of its PTX.

use std::ffi::{CStr, CString};
use std::ptr;

use anyhow::Result;

use super::driver::{self, Address, DEFAULT_STREAM, Failure, Handle, KernelNode, result_of};

/// Gives a body its three arguments, its thread's numbers, `%value`, scratch registers, and `%mine`, which is
/// the address of word `%id` of `%out`.
const PROLOGUE: &str = "
.visible .entry probe(.param .u64 out, .param .u64 in, .param .u32 n)
{
    .reg .pred %p<4>;
    .reg .b16 %h<4>;
    .reg .b32 %r<32>, %n, %thread, %block, %lane, %id, %value, %result;
    .reg .b64 %x<8>, %out, %in, %mine;
    ld.param.u64 %out, [out];
    ld.param.u64 %in, [in];
    ld.param.u32 %n, [n];
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %lane, %laneid;
    mov.u32 %id, %ntid.x;
    mad.lo.u32 %id, %id, %block, %thread;
    mad.wide.u32 %mine, %id, 4, %out;
    mad.lo.u32 %value, %id, 0x9e3779b1, 0x7f4a7c15;
    shr.u32 %result, %value, 15;
    xor.b32 %value, %value, %result;
";

/// The `%value` of a thread: bits that look random.
pub fn value(id: u32) -> u32 {
    let product = id.wrapping_mul(0x9e37_79b1).wrapping_add(0x7f4a_7c15);
    product ^ product >> 15
}

#[derive(Clone, Copy)]
pub struct Kernel {
    module: Handle,
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
}

impl Kernel {
    pub fn new(body: &str) -> Result<Self> {
        Self::beside("", body)
    }

    /// With variables and functions of its module.
    pub fn beside(declarations: &str, body: &str) -> Result<Self> {
        let ptx = format!(".version 8.0\n.target sm_80\n.address_size 64\n{declarations}{PROLOGUE}{body}\nret;\n}}\n");
        let ptx = CString::new(ptx)?;
        // SAFETY: both are C strings.
        let (module, function) = unsafe {
            let module = result_of(|module| driver::cuModuleLoadData(module, ptx.as_ptr()))?;
            (module, result_of(|function| driver::cuModuleGetFunction(function, module, c"probe".as_ptr()))?)
        };
        Ok(Self { module, function, grid: [1; 3], block: [1; 3], shared_bytes: 0, stream: DEFAULT_STREAM })
    }

    pub fn over(self, blocks: u32, threads: u32) -> Self {
        self.over_3d([blocks, 1, 1], [threads, 1, 1])
    }

    pub fn over_3d(self, grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, ..self }
    }

    pub fn in_stream(self, stream: Handle) -> Self {
        Self { stream, ..self }
    }

    pub fn with_dynamic_shared(self, shared_bytes: u32) -> Result<Self> {
        const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
        driver::cuFuncSetAttribute(self.function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)?;
        Ok(Self { shared_bytes, ..self })
    }

    pub fn variable(&self, name: &CStr) -> Result<Address, Failure> {
        // SAFETY: the name is a C string.
        result_of(|address| unsafe { driver::cuModuleGetGlobal_v2(address, &mut 0, self.module, name.as_ptr()) })
    }

    pub fn launch(&self, out: Address, input: Address, n: u32) -> Result<(), Failure> {
        let Self { function, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, stream, .. } = *self;
        // SAFETY: a node has the kernel's three parameters.
        self.as_node(out, input, n, |node| unsafe {
            driver::cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, node.parameters, 0)
        })
    }

    pub fn launch_cooperatively(&self, out: Address, input: Address, n: u32) -> Result<(), Failure> {
        let Self { function, grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes, stream, .. } = *self;
        // SAFETY: a node has the kernel's three parameters.
        self.as_node(out, input, n, |node| unsafe {
            driver::cuLaunchCooperativeKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, node.parameters)
        })
    }

    /// Lends `call` a description of this launch, whose parameters are valid meanwhile.
    pub fn as_node<T>(&self, out: Address, input: Address, n: u32, call: impl FnOnce(&KernelNode) -> T) -> T {
        let Self { function, grid, block, shared_bytes, .. } = *self;
        let arguments = [out, input, n.into()];
        let pointers = arguments.each_ref().map(ptr::from_ref);
        call(&KernelNode { function, grid, block, shared_bytes, parameters: pointers.as_ptr(), extra: 0 })
    }
}
