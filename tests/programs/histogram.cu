// Counts bytes with shared and global atomics, and sums them with a floating-point one.

#include "check.h"

__global__ void count_bytes(const unsigned char *bytes, int count, unsigned *bins, float *total) {
    __shared__ unsigned own_bins[256];
    own_bins[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) atomicAdd(&own_bins[bytes[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own_bins[threadIdx.x]);
    atomicAdd(total, float(own_bins[threadIdx.x] * threadIdx.x));
}

int main() {
    auto bytes = random_numbers<unsigned char>(60001, 0, 255);
    std::vector<unsigned> expected(256);
    float expected_total = 0;
    for (unsigned char byte : bytes) expected[byte]++, expected_total += byte;

    DeviceArray<unsigned char> device_bytes(bytes);
    DeviceArray<unsigned> bins(256);
    DeviceArray<float> total(1);
    count_bytes<<<12, 256>>>(device_bytes.data, bytes.size(), bins.data, total.data);
    EXPECT(bins.read() == expected);
    EXPECT(total.read()[0] == expected_total);
}
