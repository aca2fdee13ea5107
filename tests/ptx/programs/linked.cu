// Two modules, built with -rdc=true, that use each other's functions and variables.

#include "check.h"
#include "linked.h"

static __device__ volatile int own = 100;
static __device__ __noinline__ int scaled(int value) { return value * own; }

__device__ const int *last_entry = &table[3];

__device__ int from_program(int value) { return scaled(1) + from_library(value); }

__global__ void program_kernel(int *out) {
    int id = threadIdx.x;
    out[id] = from_library(id) + table[id] + library_hook(1000) + *last_entry;
    if (id == 0) out[4] = next_number<5>();
}

int main() {
    int *out = managed<int>(6), called;
    program_kernel<<<1, 4>>>(out);
    library_kernel<<<1, 1>>>(out + 5);
    FINISH();
    CHECK_EACH(4, out[i], 102 * i + 10 * (i + 1) + 2000 + 40);
    CHECK(out[4], 5);
    CHECK(out[5], 10);
    OK(cudaMemcpyFromSymbol(&called, calls, sizeof called));
    CHECK(called, 1 + 2 + 3 + 4);
    return verdict();
}
