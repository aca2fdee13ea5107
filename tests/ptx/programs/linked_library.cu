// The second module of linked.cu.

#include "linked.h"

__device__ int calls;
__constant__ int table[4] = {10, 20, 30, 40};

// The other module has its own of both.
static __device__ volatile int own = 2;
static __device__ __noinline__ int scaled(int value) { return value * own; }

__device__ int (*library_hook)(int) = scaled;

__device__ int from_library(int value) {
    atomicAdd(&calls, 1);
    return value == 0 ? 0 : scaled(1) + from_program(value - 1);
}

__global__ void library_kernel(int *out) { *out = next_number<5>(); }
