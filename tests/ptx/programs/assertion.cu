// A failed assertion ends the launch with a sticky error. The test reads its message.

#include <cassert>

#include "check.h"

__device__ __noinline__ void require_small(int id, int limit) { assert(id < limit); }

__global__ void asserts(int limit, int *passed) {
    require_small(blockIdx.x * blockDim.x + threadIdx.x, limit);
    __syncthreads();
    atomicAdd(passed, 1);
}

int main() {
    int *passed = managed<int>(1);
    asserts<<<2, 40>>>(80, passed);
    FINISH();
    CHECK(*passed, 80);
    asserts<<<2, 40>>>(79, passed);
    CHECK(cudaDeviceSynchronize(), cudaErrorAssert);
    CHECK(cudaMalloc(&passed, 4), cudaErrorAssert);
    return verdict();
}
