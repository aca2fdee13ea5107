// Thrust's and CUB's sort, scan, reduce and select against the standard library.

#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>
#include <random>
#include <vector>

#include "check.h"

using thrust::device_vector;

template <typename T> static T *raw(device_vector<T> &values) { return thrust::raw_pointer_cast(values.data()); }

template <typename T> static void check_same(int line, const device_vector<T> &values, size_t count, const std::vector<T> &wanted) {
    std::vector<T> got(std::min(count, values.size()));
    thrust::copy_n(values.begin(), got.size(), got.begin());
    check_equal(line, -1, count, wanted.size());
    for (size_t i = 0; i < got.size() && i < wanted.size(); i++) check_equal(line, i, got[i], wanted[i]);
}
#define SAME(...) check_same(__LINE__, __VA_ARGS__)

// CUB is called twice: for the size of its workspace, and to work.
#define CUB(function, ...)                               \
    do {                                                 \
        size_t bytes = 0;                                \
        OK(cub::function(nullptr, bytes, __VA_ARGS__)); \
        void *workspace;                                 \
        OK(cudaMalloc(&workspace, bytes));             \
        OK(cub::function(workspace, bytes, __VA_ARGS__)); \
        OK(cudaFree(workspace));                       \
    } while (0)

struct LastDigits {
    __host__ __device__ bool operator()(int a, int b) const { return a % 100 < b % 100; }
};

struct IsMultipleOfThree {
    __host__ __device__ bool operator()(int value) const { return value % 3 == 0; }
};

static void with_thrust(const std::vector<int> &numbers) {
    size_t count = numbers.size();
    device_vector<int> in = numbers, out = numbers;
    std::vector<int> wanted = numbers;

    thrust::sort(out.begin(), out.end());
    std::sort(wanted.begin(), wanted.end());
    SAME(out, count, wanted);

    out = numbers, wanted = numbers;
    thrust::stable_sort(out.begin(), out.end(), LastDigits());
    std::stable_sort(wanted.begin(), wanted.end(), LastDigits());
    SAME(out, count, wanted);

    thrust::inclusive_scan(in.begin(), in.end(), out.begin());
    std::inclusive_scan(numbers.begin(), numbers.end(), wanted.begin());
    SAME(out, count, wanted);

    CHECK(thrust::reduce(in.begin(), in.end(), 7ll), std::accumulate(numbers.begin(), numbers.end(), 7ll));

    wanted.erase(std::copy_if(numbers.begin(), numbers.end(), wanted.begin(), IsMultipleOfThree()), wanted.end());
    SAME(out, thrust::copy_if(in.begin(), in.end(), out.begin(), IsMultipleOfThree()) - out.begin(), wanted);
}

static void with_cub(const std::vector<int> &numbers) {
    int count = numbers.size();
    std::vector<float> keys(numbers.begin(), numbers.end());
    std::vector<int> places(count);
    std::iota(places.begin(), places.end(), 0);
    device_vector<float> keys_in = keys, keys_out = keys;
    device_vector<int> in = places, out = places;

    CUB(DeviceRadixSort::SortPairsDescending, raw(keys_in), raw(keys_out), raw(in), raw(out), count);
    std::stable_sort(places.begin(), places.end(), [&](int a, int b) { return keys[a] > keys[b]; });
    SAME(out, count, places);

    // Sums of these small integers are exact in any order.
    std::vector<double> values(numbers.begin(), numbers.end()), sums(count);
    device_vector<double> values_in = values, sums_out = values;
    CUB(DeviceScan::ExclusiveSum, raw(values_in), raw(sums_out), count);
    std::exclusive_scan(values.begin(), values.end(), sums.begin(), 0.0);
    SAME(sums_out, count, sums);

    CUB(DeviceReduce::Min, raw(keys_in), raw(keys_out), count);
    SAME(keys_out, 1, {*std::min_element(keys.begin(), keys.end())});

    std::vector<int> runs = numbers;
    for (int &value : runs) value %= 2;
    in = runs;
    int *selected = managed<int>(1);
    CUB(DeviceSelect::Unique, raw(in), raw(out), selected, count);
    FINISH();
    runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
    SAME(out, *selected, runs);
}

int main() {
    std::mt19937 random(1);
    // Within one tile, and across many: they are different kernels.
    for (int count : {1, 1000, 60001}) {
        std::vector<int> numbers(count);
        for (int &number : numbers) number = int(random() % 60000) - 30000;
        with_thrust(numbers);
        with_cub(numbers);
    }
    return verdict();
}
