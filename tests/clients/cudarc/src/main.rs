//! Prefix sums of each block of 256 numbers, through cudarc.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const KERNEL: &str = r#"
extern "C" __global__ void prefix_sums(int *values) {
    extern __shared__ int sums[];
    values += blockIdx.x * blockDim.x;
    sums[threadIdx.x] = values[threadIdx.x];
    for (int distance = 1; distance < blockDim.x; distance *= 2) {
        __syncthreads();
        int earlier = threadIdx.x >= distance ? sums[threadIdx.x - distance] : 0;
        __syncthreads();
        sums[threadIdx.x] += earlier;
    }
    values[threadIdx.x] = sums[threadIdx.x];
}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let kernel = context.load_module(cudarc::nvrtc::compile_ptx(KERNEL)?)?.load_function("prefix_sums")?;

    let mut expected: Vec<i32> = (0..8 * 256).map(|index| index * 37 % 101 - 50).collect();
    let mut values = stream.clone_htod(&expected)?;
    let config = LaunchConfig { grid_dim: (8, 1, 1), block_dim: (256, 1, 1), shared_mem_bytes: 256 * 4 };
    // SAFETY: the kernel takes one pointer, and stays within its 8 blocks of 256.
    unsafe { stream.launch_builder(&kernel).arg(&mut values).launch(config) }?;

    for block in expected.chunks_mut(256) {
        (1..256).for_each(|index| block[index] += block[index - 1]);
    }
    assert_eq!(stream.clone_dtoh(&values)?, expected);
    Ok(())
}
