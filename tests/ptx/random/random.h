// What generated programs are made of: operations without undefined behaviour, and the comparison with the host.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "check.h"

#define BOTH __host__ __device__

using i8 = int8_t;
using u8 = uint8_t;
using i16 = int16_t;
using u16 = uint16_t;
using i32 = int32_t;
using u32 = uint32_t;
using i64 = int64_t;
using u64 = uint64_t;
using f32 = float;
using f64 = double;

// The unsigned type in which T's arithmetic wraps.
template <typename T> using Wrapping = std::conditional_t<sizeof(T) == 8, u64, u32>;
template <typename T> constexpr bool is_float = std::is_floating_point_v<T>;
template <typename T> using Arithmetic = std::conditional_t<is_float<T>, T, Wrapping<T>>;

template <typename T> BOTH T plus(T a, T b) { return Arithmetic<T>(a) + Arithmetic<T>(b); }
template <typename T> BOTH T minus(T a, T b) { return Arithmetic<T>(a) - Arithmetic<T>(b); }
template <typename T> BOTH T times(T a, T b) { return Arithmetic<T>(a) * Arithmetic<T>(b); }
template <typename T> BOTH T least(T a, T b) { return a < b ? a : b; }
template <typename T> BOTH T most(T a, T b) { return a > b ? a : b; }
template <typename T> BOTH T distance(T a, T b) { return a < b ? minus(b, a) : minus(a, b); }
template <typename T> BOTH T quotient(T a, T b) { return !is_float<T> && (b == 0 || b == T(-1)) ? a : a / b; }
template <typename T> BOTH T modulo(T a, T b) { return b == 0 || b == T(-1) ? a : a % b; }
template <typename T> BOTH T both(T a, T b) { return a & b; }
template <typename T> BOTH T either(T a, T b) { return a | b; }
template <typename T> BOTH T differing(T a, T b) { return a ^ b; }
template <typename T> BOTH T left(T a, T b) { return Wrapping<T>(a) << (b & (8 * sizeof(T) - 1)); }
template <typename T> BOTH T right(T a, T b) { return a >> (b & (8 * sizeof(T) - 1)); }
template <typename T> BOTH T rotated(T a, T b) { return left(a, b) | right<std::make_unsigned_t<T>>(a, minus(T(0), b)); }
template <typename T> BOTH T upper(T a, T b) {
    if constexpr (sizeof(T) == 8) return (unsigned __int128)a * (unsigned __int128)b >> 64;
    else return u64(a) * u64(b) >> 8 * sizeof(T);
}

#ifdef __CUDA_ARCH__
template <typename T> BOTH T ones(T a) { return sizeof(T) == 8 ? __popcll(a) : __popc(a); }
template <typename T> BOTH T zeros(T a) { return sizeof(T) == 8 ? __clzll(a) : __clz(a); }
#else
template <typename T> BOTH T ones(T a) { return __builtin_popcountll(Wrapping<T>(a)); }
template <typename T> BOTH T zeros(T a) { return a == 0 ? 8 * sizeof(Wrapping<T>) : sizeof(T) == 8 ? __builtin_clzll(a) : __builtin_clz(a); }
#endif
template <typename T> BOTH T inverse(T a) { return ~a; }

template <typename To, typename From> BOTH To to(From value) {
    if constexpr (is_float<From> && !is_float<To>) {
        From limit = From(1ull << (8 * sizeof(To) - 1));
        if (!(value < limit && value > (std::is_signed_v<To> ? -limit : From(-1)))) return 1;
    }
    return To(value);
}

// The bits of a NaN differ between machines.
template <typename T> BOTH u64 mix(u64 hash, T value) {
    u64 bits = 0;
    if (value == value) memcpy(&bits, &value, sizeof value);
    return (hash ^ bits ^ hash >> 29) * 0x9e3779b97f4a7c15 + (value != value);
}

// Varies from thread to thread: small, large and edge values.
template <typename T> BOTH T input(u32 thread, u32 salt) {
    u64 bits = mix(mix(salt, thread + 1), salt);
    i64 value = i64(mix(bits, salt)) >> (bits >> 58);
    if constexpr (is_float<T>) return T(value % 100000) / 64;
    else return T(value);
}

struct Record {
    u8 small;
    i16 shorts[3];
    f32 single;
    i64 wide;
    u32 words[4];
    f64 twice;
};

constexpr u32 THREADS = 64, CELLS = 8;

// The same in every thread, and unknown to the device's compiler.
BOTH inline u32 uniform() {
#ifdef __CUDA_ARCH__
    return gridDim.x;
#else
    return 1;
#endif
}

// A program gets three arrays of its own, which on the device lie in global, shared and local memory.
using Program = u64(u32 thread, u32 *first, u32 *second, u32 *third);

template <Program program> BOTH u64 run(u32 thread, u32 *first, u32 *second) {
    u32 third[CELLS];
    for (u32 i = 0; i < CELLS; i++) first[i] = thread * i, second[i] = thread + i, third[i] = ~thread << i;
    u64 hash = program(thread, first, second, third);
    for (u32 i = 0; i < CELLS; i++) hash = mix(mix(mix(hash, first[i]), second[i]), third[i]);
    return hash;
}

template <Program program> __global__ void kernel(u32 *global, u64 *hashes) {
    __shared__ u32 shared[THREADS][CELLS];
    hashes[threadIdx.x] = run<program>(threadIdx.x, global + threadIdx.x * CELLS, shared[threadIdx.x]);
}

template <Program program> void compare(u64 seed) {
    static u32 *global = managed<u32>(THREADS * CELLS);
    static u64 *hashes = managed<u64>(THREADS);
    kernel<program><<<1, THREADS>>>(global, hashes);
    cudaError_t launched = cudaGetLastError(), finished = cudaDeviceSynchronize();
    u32 first[CELLS], second[CELLS], wrong = 0;
    for (u32 thread = 0; thread < THREADS; thread++) wrong += hashes[thread] != run<program>(thread, first, second);
    checks++;
    if (wrong == 0 && !launched && !finished) return;
    failures++;
    std::printf("seed %lu: %u threads differ, %s\n", seed, wrong, cudaGetErrorName(launched ? launched : finished));
}
