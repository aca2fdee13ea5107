// What the kernels of the compile benchmark share. SIZE comes from the command line.

#define KERNEL extern "C" __global__ void

template <int COUNT, class Body> __device__ void unrolled(Body body) {
#pragma unroll
    for (int i = 0; i < COUNT * SIZE; i++) body(i);
}

KERNEL empty() {}
