//! Runs one kernel the way a CUDA program would: through the shim's driver API.

use std::ffi::CStr;
use std::ptr;

use anyhow::{Result, ensure};
use libloading::Library;

const THREADS: usize = 64;
const SQUARES: &CStr = c".version 7.0
.target sm_50
.address_size 64
.visible .entry squares(.param .u64 results) {
    .reg .u32 thread, square;
    .reg .u64 address;
    mov.u32 thread, %tid.x;
    mul.lo.u32 square, thread, thread;
    ld.param.u64 address, [results];
    mad.wide.u32 address, thread, 4, address;
    st.u32 [address], square;
    ret;
}";

pub fn run() -> Result<String> {
    // SAFETY: the shim's initialiser has no preconditions. Like any driver, it is never unloaded.
    let driver = Box::leak(Box::new(unsafe { Library::new(crate::machine::installation()?.shim()) }?));
    macro_rules! call {
        ($name:ident($($argument:expr => $type:ty),*)) => {
            let function = driver.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name).as_bytes())?;
            let status = function($($argument),*);
            ensure!(status == 0, "{} failed with CUDA error {status}; its cause is printed above", stringify!($name));
        };
    }
    let mut results = [0_u32; THREADS];
    let bytes = size_of_val(&results);
    let (mut context, mut module, mut function, mut buffer) = (0, 0, 0, 0);
    // SAFETY: the signatures are CUDA's, and every pointer is to a local of the right size.
    unsafe {
        call!(cuInit(0 => u32));
        call!(cuCtxCreate_v2(&mut context => *mut usize, 0 => u32, 0 => i32));
        call!(cuModuleLoadData(&mut module => *mut usize, SQUARES.as_ptr().cast() => *const u8));
        call!(cuModuleGetFunction(&mut function => *mut usize, module => usize, c"squares".as_ptr().cast() => *const u8));
        call!(cuMemAlloc_v2(&mut buffer => *mut u64, bytes => usize));
        call!(cuLaunchKernel(
            function => usize, 1 => u32, 1 => u32, 1 => u32, THREADS as u32 => u32, 1 => u32, 1 => u32, 0 => u32,
            0 => usize, &ptr::from_ref(&buffer) => *const *const u64, 0 => usize
        ));
        call!(cuMemcpyDtoH_v2(results.as_mut_ptr() => *mut u32, buffer => u64, bytes => usize));
    }
    ensure!(
        results.iter().zip(0..).all(|(&result, thread)| result == thread * thread),
        "it gave wrong results: {results:?}"
    );
    Ok("ran and gave the right results".to_owned())
}
