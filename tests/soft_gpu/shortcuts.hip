// Kernels of shortcuts.cpp.
#define KERNEL extern "C" __global__ void

KERNEL unwritten_register(unsigned* out) {
    asm volatile("v_mov_b32 %0, v20" : "=v"(out[threadIdx.x])::"v20");
}

#define DIVIDE_AND_SCALE(name, Real)                                  \
    KERNEL name(const Real* in, Real* out) {                          \
        unsigned i = 3 * (blockIdx.x * blockDim.x + threadIdx.x);     \
        out[i] = in[i] / in[i + 1];                                   \
        out[i + 1] = ldexp(in[i], int(in[i + 2]));                    \
    }
DIVIDE_AND_SCALE(divide_and_scale_32, float)
DIVIDE_AND_SCALE(divide_and_scale_64, double)
