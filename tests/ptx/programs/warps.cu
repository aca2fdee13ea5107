// Warp operations under divergence, by intrinsics and by cooperative groups.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "check.h"

namespace cg = cooperative_groups;

__global__ void in_both_arms(unsigned *out) {
    unsigned lane = threadIdx.x, value = lane * lane;
    if (lane % 2 == 0) {
        out[lane] = __shfl_xor_sync(0x55555555, value, 2) + __ballot_sync(0x55555555, lane < 8);
    } else {
        out[lane] = __reduce_add_sync(0xaaaaaaaa, value) + __any_sync(0xaaaaaaaa, lane == 2);
    }
}

// Lane n stays for n % 5 turns, and adds up how many lanes are with it.
__global__ void leaving_a_loop(unsigned *out) {
    unsigned lane = threadIdx.x, mask = ~0u, sum = 0;
    for (unsigned turn = 0;; turn++) {
        mask = __ballot_sync(mask, turn < lane % 5);
        if (turn >= lane % 5) break;
        sum += __popc(mask);
    }
    __syncwarp();
    out[lane] = __shfl_sync(~0u, sum, 31 - lane);
}

__device__ __noinline__ unsigned count_true(bool vote) { return __popc(__ballot_sync(~0u, vote)); }

// The vote must not move into the branch that alone uses it.
__global__ void used_by_few(unsigned *out) {
    unsigned count = count_true(threadIdx.x % 4 == 0);
    if (threadIdx.x == 5) *out = count;
}

__global__ void through_shared_memory(unsigned *out) {
    __shared__ unsigned slots[32];
    unsigned lane = threadIdx.x;
    slots[lane] = lane;
    for (unsigned distance = 1; distance < 32; distance *= 2) {
        __syncwarp();
        unsigned other = lane >= distance ? slots[lane - distance] : 0;
        __syncwarp();
        slots[lane] += other;
    }
    out[lane] = slots[lane];
}

__global__ void wide_shuffles(double *out) { out[threadIdx.x] = __shfl_up_sync(~0u, 1e100 * threadIdx.x, 3, 8); }

__global__ void tiles(unsigned *out) {
    __shared__ cg::block_tile_memory<128> memory;
    cg::thread_block block = cg::this_thread_block(memory);
    unsigned rank = block.thread_rank();
    out[rank] = cg::reduce(cg::tiled_partition<8>(block), rank, cg::plus<unsigned>());
    out[128 + rank] = cg::inclusive_scan(cg::tiled_partition<16>(block), 1u);
    out[256 + rank] = cg::reduce(cg::tiled_partition<64>(block), rank, cg::greater<unsigned>());
    cg::coalesced_group alike = cg::labeled_partition(cg::tiled_partition<32>(block), rank % 32 % 3);
    out[384 + rank] = alike.size() * 100 + alike.thread_rank();
}

// Each chosen thread takes a ticket, with one atomic for each group of threads that arrive together.
__global__ void aggregated_tickets(unsigned *counter, unsigned *holders) {
    if (threadIdx.x % 3 != 0) return;
    cg::coalesced_group group = cg::coalesced_threads();
    unsigned first = group.thread_rank() == 0 ? atomicAdd(counter, group.size()) : 0;
    atomicAdd(&holders[group.shfl(first, 0) + group.thread_rank()], 1);
}

int main() {
    unsigned *out = managed<unsigned>(512);
    in_both_arms<<<1, 32>>>(out);
    FINISH();
    CHECK_EACH(32, out[i], i % 2 == 0 ? (i ^ 2) * (i ^ 2) + 0x55 : 5456);

    leaving_a_loop<<<1, 32>>>(out);
    FINISH();
    const unsigned sums[] = {0, 25, 25 + 18, 25 + 18 + 12, 25 + 18 + 12 + 6};
    CHECK_EACH(32, out[i], sums[(31 - i) % 5]);

    used_by_few<<<1, 32>>>(out);
    FINISH();
    CHECK(*out, 8);

    through_shared_memory<<<1, 32>>>(out);
    FINISH();
    CHECK_EACH(32, out[i], i * (i + 1) / 2);

    double *wide = managed<double>(32);
    wide_shuffles<<<1, 32>>>(wide);
    FINISH();
    CHECK_EACH(32, wide[i], 1e100 * (i % 8 < 3 ? i : i - 3));

    tiles<<<1, dim3(16, 4, 2)>>>(out);
    FINISH();
    CHECK_EACH(128, out[i], i / 8 * 64 + 28);
    CHECK_EACH(128, out[128 + i], i % 16 + 1);
    CHECK_EACH(128, out[256 + i], i | 63);
    CHECK_EACH(128, out[384 + i], (i % 32 % 3 == 2 ? 1000 : 1100) + i % 32 / 3);

    unsigned *holders = managed<unsigned>(69);
    aggregated_tickets<<<2, 100>>>(holders + 68, holders);
    FINISH();
    CHECK_EACH(69, holders[i], i < 68 ? 1 : 68);
    return verdict();
}
