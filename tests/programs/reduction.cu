// Sums within each warp by shuffles, and within each block through shared memory.

#include <numeric>

#include "check.h"

constexpr int blocks = 37, threads = 256;

__device__ long long warp_sum(long long value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}

__global__ void sum(const int *values, long long *warp_sums, long long *block_sums) {
    __shared__ long long partial[threads / 32];
    int index = blockIdx.x * threads + threadIdx.x;
    long long own = warp_sum(values[index]);
    if (threadIdx.x % 32 == 0) warp_sums[index / 32] = partial[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x < 32) {
        long long total = warp_sum(threadIdx.x < threads / 32 ? partial[threadIdx.x] : 0);
        if (threadIdx.x == 0) block_sums[blockIdx.x] = total;
    }
}

static std::vector<long long> sums_of(const std::vector<int> &values, int group) {
    std::vector<long long> sums;
    for (auto start = values.begin(); start != values.end(); start += group) sums.push_back(std::accumulate(start, start + group, 0LL));
    return sums;
}

int main() {
    auto values = random_numbers<int>(blocks * threads, -500000000, 1500000000);
    DeviceArray<int> device_values(values);
    DeviceArray<long long> warp_sums(values.size() / 32), block_sums(blocks);
    sum<<<blocks, threads>>>(device_values.data, warp_sums.data, block_sums.data);
    EXPECT(warp_sums.read() == sums_of(values, 32));
    EXPECT(block_sums.read() == sums_of(values, threads));
}
