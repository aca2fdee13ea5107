// Collectives and waits among parts of a warp, in blocks of any shape.

#include <cooperative_groups.h>

#include "check.h"

namespace cg = cooperative_groups;

// The test on x splits a warp only because the block's width is no multiple of 32.
__global__ void warp_across_two_rows(int *out) {
    int id = threadIdx.y * blockDim.x + threadIdx.x;
    if (threadIdx.x < 32) {
        out[id] = __shfl_xor_sync(~0u, id + 100, 16);
    } else {
        out[200 + id] = 1;
        out[id] = __shfl_xor_sync(~0u, id + 100, 16);
        out[400 + id] = 2;
    }
}

__global__ void successive_shuffles_in_a_tile(int *out, int one) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int lane = threadIdx.x, value = 0;
    if (lane & 1) value = tile.shfl_xor(lane + 100, 1);
    out[100 + lane] = value;
    if (!(lane & one)) value = tile.shfl_xor(lane + 100, 1);
    out[lane] = value;
}

// The winner leaves the loop, unlocks and exits, and exited threads do not hold up __syncwarp.
__global__ void try_lock_with_syncwarp(int *out) {
    for (bool has_lock = false; !has_lock; __syncwarp()) has_lock = atomicCAS(out + 9, 0, 1) == 0;
    *(volatile int *)out += 1;
    __threadfence();
    atomicExch(out + 9, 0);
}

// A tile's leader tries the lock, and tells its tile through shared memory.
__global__ void lock_for_a_tile(int *out) {
    __shared__ int was_locked[4];
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    for (bool must_retry = true; must_retry;) {
        if (tile.thread_rank() == 0) was_locked[tile.meta_group_rank()] = atomicCAS(out + 99, 0, 1);
        tile.sync();
        must_retry = was_locked[tile.meta_group_rank()];
        tile.sync();
    }
    __threadfence();
    ((volatile int *)out)[tile.thread_rank()] += 1;
    __threadfence();
    tile.sync();
    if (tile.thread_rank() == 0) atomicExch(out + 99, 0);
}

// The vote is of the whole warp, but the lane that sets the flag exits without it.
__global__ void flag_polled_with_a_vote(int *memory) {
    volatile int *out = memory;
    if (threadIdx.x != 7) {
        while (!__any_sync(~0u, out[99])) {}
        out[threadIdx.x] = 1;
    } else {
        out[7] = out[99] = 1;
    }
}

// The second test repeats the first, so a compiler may make the store and the loop two arms of one branch.
__global__ void signals_and_then_waits(int *out) {
    asm volatile(
        "{ .reg .pred signals, waits; .reg .b32 flag;\n"
        "setp.eq.u32 signals, %1, 5;\n"
        "@signals st.volatile.u32 [%0], 1;\n"
        "@signals bra done;\n"
        "again: ld.volatile.u32 flag, [%0]; setp.eq.u32 waits, flag, 0; @waits bra again;\n"
        "done: }" ::"l"(out + 99), "r"(threadIdx.x) : "memory");
    __syncthreads();
    out[threadIdx.x] = out[99];
}

// Each lane meets its left neighbour and its right one, so the masks at one instruction overlap.
__global__ void overlapping_masks(int *out) {
    int lane = threadIdx.x, sum = lane;
    if (lane > 0) sum += __shfl_sync(3u << (lane - 1), 0, lane - 1) + out[99];
    __threadfence_block();
    if (lane < 31) __shfl_sync(3u << lane, sum, lane);
    out[lane] = sum;
}

// Lanes are in lockstep after the barrier, but each has read the counter at another time.
__global__ void branches_on_what_a_lock_guarded(int *out, int one) {
    while (atomicCAS(out + 99, 0, 1) != 0) {}
    __threadfence();
    int ticket = out[98]++, value = 0;
    __threadfence();
    atomicExch(out + 99, 0);
    __syncthreads();
    if (ticket & 1) value = __shfl_xor_sync(~0u, threadIdx.x, 1);
    out[200 + threadIdx.x] = value;
    if (!(ticket & one)) value = __shfl_xor_sync(~0u, threadIdx.x, 1);
    out[threadIdx.x] = value;
}

template <class... Arguments> int *run(void (*kernel)(int *, Arguments...), dim3 block, Arguments... arguments) {
    int *out = managed<int>(512);
    kernel<<<1, block>>>(out, arguments...);
    FINISH();
    return out;
}

int main() {
    int *out;
    for (dim3 block : {dim3(48, 2), dim3(96), dim3(32, 3)}) {
        out = run(warp_across_two_rows, block);
        CHECK_EACH(96, out[i], (i ^ 16) + 100);
    }
    out = run(successive_shuffles_in_a_tile, 32, 1);
    CHECK_EACH(32, out[i], (i ^ 1) + 100);
    CHECK(run(try_lock_with_syncwarp, 32)[0], 32);
    out = run(lock_for_a_tile, 32);
    CHECK_EACH(8, out[i], 4);
    out = run(flag_polled_with_a_vote, 32);
    CHECK_EACH(32, out[i], 1);
    out = run(signals_and_then_waits, 32);
    CHECK_EACH(32, out[i], 1);
    out = run(overlapping_masks, 32);
    CHECK_EACH(32, out[i], i * (i + 1) / 2);
    out = run(branches_on_what_a_lock_guarded, 64, 1);
    CHECK_EACH(64, out[i], i ^ 1);
    return verdict();
}
