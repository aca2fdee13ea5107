// C++'s ways to call, with each result also computed by the host.

#include <new>

#include "check.h"

#define BOTH __host__ __device__ __noinline__

constexpr int THREADS = 40;

BOTH int ackermann(int m, int n) { return m == 0 ? n + 1 : ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1)); }

BOTH int down_odd(int n, int *trail);
BOTH int down_even(int n, int *trail) {
    int mine[3] = {n, trail[n % 3], 7};
    return n == 0 ? trail[0] : down_odd(n - 1, mine) * 3 + mine[n % 3];
}
BOTH int down_odd(int n, int *trail) { return n == 0 ? trail[1] : (trail[n % 3] += n, down_even(n - 1, trail) ^ n); }

struct Mixed {
    char small;
    double wide;
    short list[5];
};

BOTH Mixed changed(Mixed value, int index, bool negates, signed char step) {
    value.list[index % 5] += step;
    value.wide = negates ? -value.wide : value.wide;
    return value;
}

struct Shape {
    int size;
    __host__ __device__ Shape(int size) : size(size) {}
    BOTH virtual int area() const { return size * size; }
    BOTH int edge() const { return 4 * size; }
};

struct Tagged {
    int tag = 9;
    BOTH virtual int label() const { return tag; }
};

struct Triangle : Tagged, Shape {
    __host__ __device__ Triangle(int size) : Shape(size) {}
    BOTH int area() const override { return Shape::area() / 2 + label(); }
};

struct Slot {
    alignas(Triangle) char bytes[sizeof(Triangle)];
    Shape *shape;
    int (Shape::*member)() const;
    int (*function)(int, int);
};

BOTH int difference(int a, int b) { return a - b; }

__host__ __device__ void fill(Slot &slot, int id) {
    slot.shape = id % 2 ? static_cast<Shape *>(new (slot.bytes) Triangle(id)) : new (slot.bytes) Shape(id);
    slot.member = id % 3 ? &Shape::area : &Shape::edge;
    slot.function = id % 5 == 0 ? nullptr : id % 5 < 3 ? ackermann : difference;
}

__host__ __device__ int use(const Slot &slot, int id) {
    return slot.shape->area() + 1000 * (slot.shape->*slot.member)() + (slot.function ? slot.function(2, id % 2) : -1);
}

__host__ __device__ int direct(int id) {
    int trail[3] = {id, 2, 3};
    Mixed before = {1, 0.5 * id, {1, 2, 3, 4, 5}}, after = changed(before, id, id % 2, -3);
    return down_even(id % 7, trail) + after.list[id % 3] * before.list[id % 5] + int(after.wide * 4) + after.small;
}

__global__ void fills(Slot *slots) { fill(slots[threadIdx.x], threadIdx.x); }
__global__ void uses(const Slot *slots, int *out) { out[threadIdx.x] = use(slots[threadIdx.x], threadIdx.x); }
__global__ void calls_directly(int *out) { out[threadIdx.x] = direct(threadIdx.x); }

// The host takes a function's address from a variable, and passes it as an argument.
__device__ int (*chosen)(int, int) = difference;
__global__ void calls_its_argument(int (*function)(int, int), int *out) { *out = function(50, 8); }

// A parameter that is indexed, and one whose address is passed on.
BOTH int element(const Mixed &value, int index) { return value.list[index % 5]; }
__global__ void reads_parameters(char first, Mixed copy, const __grid_constant__ Mixed constant, int *out) {
    copy.list[threadIdx.x % 5] += first;
    out[threadIdx.x] = element(copy, 2) * 100 + element(constant, threadIdx.x);
}

// The kernel's own frame is larger than the default stack.
__host__ __device__ __forceinline__ int with_large_frame(int index) {
    volatile int table[1500];
    for (int entry = 0; entry < 1500; entry++) table[entry] = entry + index;
    int trail[3] = {index, 2, 3}, result = down_even(3, trail);
    return result + table[index * 37 % 1500];
}
__global__ void has_large_frame(int *out) { out[threadIdx.x] = with_large_frame(threadIdx.x); }

int main() {
    int *out = managed<int>(THREADS);
    has_large_frame<<<1, THREADS>>>(out);
    FINISH();
    CHECK_EACH(THREADS, out[i], with_large_frame(i));

    OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    calls_directly<<<1, THREADS>>>(out);
    FINISH();
    CHECK_EACH(THREADS, out[i], direct(i));

    Slot *slots = managed<Slot>(THREADS), slot;
    fills<<<1, THREADS>>>(slots);
    uses<<<1, THREADS>>>(slots, out);
    FINISH();
    CHECK_EACH(THREADS, out[i], (fill(slot, i), use(slot, i)));

    int (*function)(int, int);
    OK(cudaMemcpyFromSymbol(&function, chosen, sizeof function));
    calls_its_argument<<<1, 1>>>(function, out);
    FINISH();
    CHECK(*out, 42);

    Mixed value = {1, 2, {1, 2, 3, 4, 5}};
    reads_parameters<<<1, THREADS>>>(4, value, value, out);
    FINISH();
    CHECK_EACH(THREADS, out[i], (i % 5 == 2 ? 700 : 300) + i % 5 + 1);
    return verdict();
}
