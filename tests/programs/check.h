// Checks and buffers for self-checking programs. A failed check ends the program with 1.

#pragma once

#include <cstdio>
#include <cstdlib>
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

// Small whole numbers, whose sums and products are exact in any order.
template <class T> std::vector<T> random_numbers(size_t count, int low, int high) {
    static std::mt19937 generator(1);
    std::vector<T> numbers(count);
    for (T &number : numbers) number = T(low + int(generator() % (high - low + 1)));
    return numbers;
}

#ifdef __CUDACC__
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
