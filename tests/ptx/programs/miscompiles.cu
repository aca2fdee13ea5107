// Plain CUDA that LLVM's AMDGPU back end gets wrong unless it is guarded. The host runs the same functions.
// An argument picks one family by the name of its guard.

#include <cstdint>
#include <cstring>

#include "check.h"

using u64 = uint64_t;
#define BOTH __host__ __device__

// The product keeps both loads wide. With UNIFORM the operands are in scalar registers.
template <class Word, Word F(Word, Word), bool UNIFORM> __global__ void evaluate(Word *rows) {
    Word *row = rows + 4 * (UNIFORM ? blockIdx.x : threadIdx.x), x = row[0], y = row[1];
    row[2] = F(x, y), row[3] = x * y;
}

template <class Word, Word F(Word, Word)> void compare_one() {
    static Word *rows = managed<Word>(4 * 32);
    for (bool is_uniform : {false, true}) {
        std::mt19937_64 random(1);
        for (int i = 0; i < 4 * 32; i++) rows[i] = random();
        is_uniform ? evaluate<Word, F, true><<<32, 1>>>(rows) : evaluate<Word, F, false><<<1, 32>>>(rows);
        FINISH();
        CHECK_EACH(32, rows[4 * i + 2], F(rows[4 * i], rows[4 * i + 1]));
    }
}

template <auto... F> void compare() { (compare_one<decltype(F(0, 0)), F>(), ...); }

// nvcc writes each offset as an `or` with a constant whose upper half is all ones.
BOTH u64 negative_offsets(u64 x, u64 y) { return y + (y & 1 ? int64_t(x % 16) - 16 : int64_t(x % 256) - 256); }

BOTH u64 or_from_sum(u64 x, u64 y) {
    u64 a = ~u64(uint16_t(x)) << 8, b = y * y;
    return a + b - (a & b);
}

BOTH unsigned permute(unsigned x, unsigned y, unsigned selector) {
#ifdef __CUDA_ARCH__
    return __byte_perm(x, y, selector);
#else
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= ((x | u64(y) << 32) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
#endif
}

// The bytes above a shifted `a` are copies of its sign.
template <int SHAPE> BOTH unsigned packed(unsigned x, unsigned y) {
    int a = x;
    unsigned b = y, shapes[] = {
        (a >> 24 & 0xffff) | b << 16,
        (a >> 24 & 0xff00ff00) | (b & 0x00ff00ff),
        (a >> 16 & 0xffff0000) | b >> 16,
        (a >> 8 & 0xff00ff00) | (b >> 8 & 0x00ff00ff),
        (a >> 16 & 0x00ff00ff) | (b << 8 & 0xff00ff00),
        (a >> 24 & 0xffff00) | (b & 0xff) << 24 | b >> 24,
        (a >> 24 & 0xffff) | unsigned(int(b) >> 24) << 16,
        permute(a >> 24, b, 0x5140),
        permute(a >> 8, int(b) >> 8, 0x7362),
        (short(a) >> 8 & 0xffff) | unsigned(short(b) >> 8) << 16,
    };
    return shapes[SHAPE];
}

template <class Byte, int TAPS, int ROTATION> BOTH u64 dot(u64 a, u64 b) {
    int sum = 0;
#pragma unroll
    for (int i = 0; i < TAPS; i++) sum += Byte(a >> 8 * ((i + ROTATION) % 8)) * Byte(b >> 8 * i);
    return unsigned(sum);
}

template <class Byte> void dot_products() {
    compare<dot<Byte, 8, 0>, dot<Byte, 4, 1>, dot<Byte, 4, 2>, dot<Byte, 4, 4>, dot<Byte, 8, 1>, dot<Byte, 8, 4>, dot<Byte, 8, 5>>();
}

// Only LLVM's instruction selection finds that the first term is zero.
__global__ void subtract_from_zero(float *values) {
    unsigned lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    values += 3 * threadIdx.x, values[2] = __fmul_rn(__fsub_rn(float(lane / 32), values[0]), values[1]);
}

void zero_addends() {
    float *values = managed<float>(3);
    values[1] = 2, values[2] = 7;
    subtract_from_zero<<<1, 1>>>(values);
    FINISH();
    CHECK(reinterpret_cast<unsigned *>(values)[2], 0);
}

__device__ __noinline__ int from_end(const int *array, size_t index) { return array[31 - index]; }

// A Radeon picks the memory from a flat instruction's register, before it adds the offset. `one` keeps the space unknown.
template <int WAY> __global__ void read_backwards(int *out, int one) {
    __shared__ int tile[32];
    int own[32], thread = threadIdx.x;
    tile[thread] = 100 + thread;
    for (int i = 0; i < 32; i++) own[i] = 100 + i;
    __syncthreads();
    const int *array = one ? WAY == 0 ? own : tile : out + 32;
    int left = 30 - thread * one;
    out[thread] = WAY < 2 ? array[31 - long(threadIdx.x)] : WAY == 2 ? array[left + 1] : from_end(tile, thread) + from_end(out + 32, 0);
}

void flat_offsets() {
    for (auto kernel : {read_backwards<0>, read_backwards<1>, read_backwards<2>, read_backwards<3>}) {
        int *out = managed<int>(64);
        kernel<<<1, 32>>>(out, 1);
        FINISH();
        CHECK_EACH(32, out[i], 131 - i);
    }
}

int main(int argc, char **argv) {
    auto runs = [&](const char *guard) { return argc == 1 || std::strcmp(argv[1], guard) == 0; };
    if (runs("OR_WITH_ONES")) compare<negative_offsets, or_from_sum>();
    if (runs("SIGN_BYTES"))
        compare<packed<0>, packed<1>, packed<2>, packed<3>, packed<4>, packed<5>, packed<6>, packed<7>, packed<8>, packed<9>>();
    if (runs("DOT_PRODUCTS")) dot_products<uint8_t>(), dot_products<int8_t>();
    if (runs("ZERO_ADDENDS")) zero_addends();
    if (runs("FLAT_OFFSETS")) flat_offsets();
    return verdict();
}
