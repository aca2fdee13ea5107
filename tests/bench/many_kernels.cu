// A module as template libraries make them: 128 kernels of a few hundred instructions, in sizes that differ.

#include <utility>

template <int variant> __global__ void normalise_rows(const float *in, float *out, int width) {
    constexpr int per_thread = 1 + variant % 8;
    __shared__ float partial[32];
    float values[per_thread], sum = 0;
    const int first = blockIdx.x * width + threadIdx.x;
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        const float x = threadIdx.x + i * blockDim.x < width ? in[first + i * blockDim.x] : 0;
        values[i] = variant / 8 % 2 ? expf(x - variant) : log1pf(x * x + variant);
        sum += values[i];
    }
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++) sum += partial[warp];
#pragma unroll
    for (int i = 0; i < per_thread; i++)
        if (threadIdx.x + i * blockDim.x < width) out[first + i * blockDim.x] = values[i] / sum;
}

template <int... variants> const void *kernel(int index, std::integer_sequence<int, variants...>) {
    static const void *const all[] = {(const void *)normalise_rows<variants>...};
    return all[index];
}

const void *kernel(int index) { return kernel(index, std::make_integer_sequence<int, 128>()); }
