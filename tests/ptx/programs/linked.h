// What linked.cu and linked_library.cu share.
#pragma once

extern __device__ int calls;
extern __constant__ int table[4];
extern __device__ int (*library_hook)(int);

__device__ int from_library(int value);
__device__ int from_program(int value);
__global__ void library_kernel(int *out);

// Both modules hold a weak copy of the function and of its variable; one of each must remain.
template <int STEP> __device__ __noinline__ int next_number() {
    static int last;
    return last += STEP;
}
