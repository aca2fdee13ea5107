// After cudaDeviceReset, variables have their first values again, old memory is gone, and kernels run.

#include "check.h"

__device__ int counter = 40;
__managed__ int last_seen = 1;

__global__ void count_up() { last_seen = counter += 2; }

// Freed during exit, which must not crash whatever it returns.
static struct FreedAtExit {
    void *memory = nullptr;
    ~FreedAtExit() { cudaFree(memory); }
} freed_at_exit;

int main() {
    for (int round = 0; round < 3; round++) {
        void *memory;
        OK(cudaMalloc(&memory, 1 << 20));
        count_up<<<1, 1>>>();
        int value;
        OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
        EXPECT(value == 42 && last_seen == 42);
        OK(cudaDeviceReset());
        EXPECT_STATUS(cudaFree(memory), cudaErrorInvalidValue);
    }
    OK(cudaMalloc(&freed_at_exit.memory, 64));
}
