// Checks and buffers for programs that check themselves. Such a program exits with 1 if anything is wrong.
//
// EXPECT and OK end it at once. CHECK and CHECK_EACH show the wrong values and go on; `main` then returns `verdict()`.

#pragma once

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <random>
#include <vector>

// Several threads may fail at once, and only one may call `exit`.
[[noreturn]] inline void fail() {
    std::fflush(nullptr);
    std::_Exit(1);
}

#define EXPECT(condition) \
    ((condition) ? (void)0 : (std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), fail()))

#define EXPECT_STATUS(call, expected) \
    do { \
        int status = (call); \
        if (status != (expected)) { \
            std::fprintf(stderr, "%s:%d: %s gave %d, not %s\n", __FILE__, __LINE__, #call, status, #expected); \
            fail(); \
        } \
    } while (0)

#define OK(call) EXPECT_STATUS(call, 0)

inline int checks, failures;

template <typename Got, typename Wanted> void check_equal(int line, long index, Got got, Wanted wanted) {
    checks++;
    if (got != Got(wanted) && ++failures <= 20)
        std::cout << "line " << line << ", index " << index << ": " << +got << ", not " << +Got(wanted) << std::endl;
}

#define CHECK(got, wanted) check_equal(__LINE__, 0, got, wanted)

// Both expressions may use the index `i`.
#define CHECK_EACH(count, got, wanted) \
    for (long i = 0; i < long(count); i++) check_equal(__LINE__, i, got, wanted)

inline int verdict() {
    std::printf("%d checks, %d failed\n", checks, failures);
    return checks == 0 || failures > 0;
}

// Small whole numbers, whose sums and products are exact in any order.
template <class T> std::vector<T> random_numbers(size_t count, int low, int high) {
    static std::mt19937 generator(1);
    std::vector<T> numbers(count);
    for (T &number : numbers) number = T(low + int(generator() % (high - low + 1)));
    return numbers;
}

#ifdef __CUDACC__
// Waits for the kernels launched so far, which must have run.
#define FINISH() \
    do { \
        OK(cudaGetLastError()); \
        OK(cudaDeviceSynchronize()); \
    } while (0)

// Zeroed memory that both sides can use.
template <typename T> T *managed(size_t count) {
    T *memory;
    OK(cudaMallocManaged(&memory, count * sizeof(T)));
    OK(cudaMemset(memory, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return memory;
}

template <class T> struct DeviceArray {
    T *data;
    size_t count;

    explicit DeviceArray(size_t count) : DeviceArray(std::vector<T>(count)) {}
    explicit DeviceArray(const std::vector<T> &values) : count(values.size()) {
        OK(cudaMalloc(&data, count * sizeof(T)));
        OK(cudaMemcpy(data, values.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    DeviceArray(const DeviceArray &) = delete;
    ~DeviceArray() { OK(cudaFree(data)); }

    std::vector<T> read() const {
        OK(cudaGetLastError());
        std::vector<T> values(count);
        OK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return values;
    }
};
#endif
