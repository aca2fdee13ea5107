// Kernels of several shapes, whose length is in proportion to SIZE. At 1 each has several hundred instructions.

#include "unrolled.h"

KERNEL straight(const float *in, float *out) {
    float a = in[threadIdx.x], b = 1, c = 2;
    unrolled<80>([&](int i) {
        a = a * b + in[threadIdx.x + 256 * i];
        b = fminf(b * 1.5f + c, a + i);
        c = c * a - b;
        if (i % 4 == 0) out[threadIdx.x + 256 * i] = c;
    });
}

KERNEL branches(const int *in, int *out) {
    int state = in[threadIdx.x];
    unrolled<50>([&](int i) {
        if (state >> i % 31 & 1) state += in[state & 1023];
        else out[state & 1023] = state ^= i;
    });
    out[threadIdx.x] = state;
}

KERNEL loops_and_barriers(const float *in, float *out, int n) {
    __shared__ float tile[256];
    float sum = 0;
    unrolled<25>([&](int i) {
#pragma unroll 1
        for (int j = threadIdx.x; j < n + i; j += 256) sum += in[j];
        tile[threadIdx.x] = sum + __shfl_xor_sync(~0u, sum, 1 << i % 5);
        __syncthreads();
        sum *= tile[(threadIdx.x + i) % 256];
        __syncthreads();
    });
    out[threadIdx.x] = sum;
}

// Lanes of one warp wait for each other here, so this one gets the dispatcher.
KERNEL locks(int *locks, volatile int *counts) {
    int state = threadIdx.x;
    unrolled<30>([&](int i) {
        int place = state & 63;
        while (atomicCAS(&locks[place], 0, 1) != 0) {}
        state = counts[place] += state + i;
        __threadfence();
        atomicExch(&locks[place], 0);
    });
}

// So does this one, whose lanes may meet at different shuffles.
KERNEL meetings(int *out, int n) {
    int state = out[threadIdx.x];
#pragma unroll 1
    for (int round = 0; round < n; round++) {
        unrolled<15>([&](int i) {
            if (state >> 6 & 1) state += __shfl_xor_sync(~0u, state, 1);
            else out[state] = state ^= __shfl_up_sync(~0u, state + i, 2);
        });
    }
    out[threadIdx.x] = state;
}
