// Checks for programs that judge themselves. A program returns `verdict()` from main.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <iostream>

inline int checks, failures;

#define CUDA(call)                                                                \
    do {                                                                          \
        if (cudaError_t error = (call)) {                                         \
            std::printf("line %d: %s\n", __LINE__, cudaGetErrorName(error));      \
            std::exit(1);                                                         \
        }                                                                         \
    } while (0)

#define FINISH()                       \
    do {                               \
        CUDA(cudaGetLastError());      \
        CUDA(cudaDeviceSynchronize()); \
    } while (0)

template <typename Got, typename Wanted> void check_equal(int line, long index, Got got, Wanted wanted) {
    checks++;
    if (got != Got(wanted) && ++failures <= 20)
        std::cout << "line " << line << ", index " << index << ": " << +got << ", not " << +Got(wanted) << std::endl;
}

#define CHECK(got, wanted) check_equal(__LINE__, 0, got, wanted)

// Both expressions may use the index `i`.
#define CHECK_EACH(count, got, wanted) \
    for (long i = 0; i < long(count); i++) check_equal(__LINE__, i, got, wanted)

// Zeroed memory that both sides can use.
template <typename T> T *managed(size_t count) {
    T *memory;
    CUDA(cudaMallocManaged(&memory, count * sizeof(T)));
    CUDA(cudaMemset(memory, 0, count * sizeof(T)));
    CUDA(cudaDeviceSynchronize());
    return memory;
}

inline int verdict() {
    std::printf("%d checks, %d failed\n", checks, failures);
    return checks == 0 || failures > 0;
}
