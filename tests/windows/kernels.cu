// The kernels of runtime_client.cpp.

#include <cstdio>

extern "C" __global__ void triple(unsigned *results, unsigned addend) {
    results[threadIdx.x] = 3 * threadIdx.x + addend;
}

extern "C" __global__ void greet(unsigned *, unsigned) {
    printf("%s %ld %lld %.1e\n", "device", -2L, 1LL << 40, 0.5);
}
