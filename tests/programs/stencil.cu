// A stencil whose weights are __constant__ and whose window is in dynamic shared memory.

#include "check.h"

constexpr int radius = 3, threads = 128, count = threads * 9;

__constant__ float weights[2 * radius + 1];
__constant__ float bias = 0.5f;
__device__ unsigned launches;

__global__ void smooth(const float *input, float *output) {
    extern __shared__ float window[];
    int first = blockIdx.x * blockDim.x;
    for (int i = threadIdx.x; i < blockDim.x + 2 * radius; i += blockDim.x) window[i] = input[first + i];
    __syncthreads();
    float sum = bias;
    for (int i = 0; i <= 2 * radius; i++) sum += weights[i] * window[threadIdx.x + i];
    output[first + threadIdx.x] = sum;
    if (first + threadIdx.x == 0) launches++;
}

int main() {
    auto input = random_numbers<float>(count + 2 * radius, -100, 100);
    DeviceArray<float> device_input(input), output(count);
    for (int round = 0; round < 2; round++) {
        auto host_weights = random_numbers<float>(2 * radius + 1, -5, 5);
        std::vector<float> expected(count, 0.5f);
        for (int i = 0; i < count; i++)
            for (int k = 0; k <= 2 * radius; k++) expected[i] += host_weights[k] * input[i + k];

        OK(cudaMemcpyToSymbol(weights, host_weights.data(), sizeof weights));
        smooth<<<count / threads, threads, (threads + 2 * radius) * sizeof(float)>>>(device_input.data, output.data);
        EXPECT(output.read() == expected);
    }
    unsigned launch_count;
    OK(cudaMemcpyFromSymbol(&launch_count, launches, sizeof launch_count));
    EXPECT(launch_count == 2);
}
