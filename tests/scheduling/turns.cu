// The ways into and out of the loop in which a warp's lanes take turns, and the values that must survive it.

#include "check.h"

// nvcc unrolls this loop. Lanes whose counts of rounds differ then vote at different instructions.
__global__ void votes_in_unrolled_loop(const int *in, int count, int threads, int *out) {
    if (threadIdx.x >= threads) return;
    int total = 0;
    bool is_odd = false;
    for (int i = threadIdx.x % 32; i < count; i += 32) {
        bool is_kept = in[i] % 3 == 0;
        total = 3 * total + __popc(__ballot_sync(~0u, is_kept)) + is_odd;
        is_odd ^= is_kept;
    }
    out[threadIdx.x] = total;
}

static int expected_votes(int lane, int lanes, int count) {
    int total = 0, is_odd = 0;
    for (int start = 0; start + lane < count; start += 32) {
        int votes = 0;
        for (int other = 0; other < lanes; other++) votes += start + other < count && (start + other) % 3 == 0;
        total = 3 * total + votes + is_odd;
        is_odd ^= (start + lane) % 3 == 0;
    }
    return total;
}

__device__ int add_under_lock(int *lock, volatile int *sum, int value) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    *sum += value;
    __threadfence();
    atomicExch(lock, 0);
    return value;
}

// Some lanes pass the lock by, and some leave before the barrier. The rest meet there with what they had.
__global__ void barrier_after_lock(int *lock, int *sum, const int *in, int *out) {
    __shared__ int kept[96];
    int id = threadIdx.x, value = in[id];
    float half = 0.5f * value;
    if (id % 3 != 0) value += add_under_lock(lock, sum, id);
    if (id % 8 == 7 || id >= 64) return;
    kept[id] = value;
    __syncthreads();
    out[id] = kept[(id + 32) % 64] + int(4 * half);
}

// Each lock has values of its own, of several types, which share their registers with those of the others.
__global__ void many_locks(int *locks, int *sums, const int *in, long long *out) {
    long long total = 0;
#pragma unroll
    for (int i = 0; i < 24; i++) {
        int value = in[threadIdx.x + i];
        bool is_small = value < 20;
        double third = value / 3.0;
        add_under_lock(&locks[value % 4], &sums[value % 4], value);
        total += is_small ? llrint(3 * third) << 32 : value * i;
    }
    out[threadIdx.x] = total;
}

// Only some rounds take the lock, and lanes leave the loop in different rounds. All must still meet after it.
__global__ void lock_in_some_rounds(int *lock, int *sum, int *out) {
    int id = threadIdx.x, total = 0;
#pragma unroll 1
    for (int round = 0; round < id % 7; round++) {
        if ((id + round) % 3 == 0) total += add_under_lock(lock, sum, round);
        total += 100;
    }
    out[id] = __shfl_xor_sync(~0u, total, 1);
}

int main() {
    int *in = managed<int>(512), *out = managed<int>(96), *locks = managed<int>(4), *sums = managed<int>(4);
    for (int i = 0; i < 512; i++) in[i] = i;

    for (int count : {0, 7, 100, 128, 230, 256, 300}) {
        for (auto [block, threads] : {std::pair{64, 64}, {64, 45}, {45, 45}}) {
            votes_in_unrolled_loop<<<1, block>>>(in, count, threads, out);
            FINISH();
            CHECK_EACH(threads, out[i], expected_votes(i % 32, i < 32 ? 32 : threads - 32, count));
        }
    }

    OK(cudaMemset(out, 0, 96 * sizeof(int)));
    barrier_after_lock<<<1, 96>>>(locks, sums, in, out);
    FINISH();
    auto kept = [](int id) { return id % 3 != 0 ? 2 * id : id; };
    CHECK_EACH(96, out[i], i % 8 == 7 || i >= 64 ? 0 : kept((i + 32) % 64) + 2 * i);
    CHECK(sums[0], 95 * 96 / 2 - 3 * 31 * 32 / 2);

    long long *totals = managed<long long>(40), expected[40] = {};
    int expected_sums[4] = {sums[0]};
    for (int id = 0; id < 40; id++) {
        for (long long i = 0, value = id; i < 24; i++, value++) {
            expected[id] += value < 20 ? value << 32 : value * i;
            expected_sums[value % 4] += value;
        }
    }
    many_locks<<<1, 40>>>(locks, sums, in, totals);
    FINISH();
    CHECK_EACH(40, totals[i], expected[i]);
    CHECK_EACH(4, sums[i], expected_sums[i]);

    lock_in_some_rounds<<<1, 64>>>(locks, sums, out);
    FINISH();
    for (int id = 0; id < 64; id++) {
        int total = 0;
        for (int round = 0; round < id % 7; round++) total += 100 + ((id + round) % 3 == 0 ? round : 0);
        CHECK(out[id ^ 1], total);
        expected_sums[0] += total % 100;
    }
    CHECK(sums[0], expected_sums[0]);
    return verdict();
}
