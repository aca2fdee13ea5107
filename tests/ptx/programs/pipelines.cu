// libcu++'s barriers and pipelines, which are mbarriers and asynchronous copies underneath.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "check.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int THREADS = 96, TILES = 6;

// Every kernel gives thread t the sum over the tiles of the element at THREADS - 1 - t.
__device__ int mirrored(const int *tile) { return tile[THREADS - 1 - threadIdx.x]; }

__device__ void start(Barrier &barrier, int count) {
    if (threadIdx.x == 0) init(&barrier, count);
    __syncthreads();
}

__global__ void with_a_barrier(const int *in, int *out) {
    __shared__ alignas(16) int tile[THREADS];
    __shared__ Barrier barrier;
    start(barrier, THREADS);
    for (int i = 0; i < TILES; i++) {
        cuda::memcpy_async(cg::this_thread_block(), tile, in + i * THREADS, cuda::aligned_size_t<16>(sizeof tile), barrier);
        barrier.arrive_and_wait();
        out[threadIdx.x] += mirrored(tile);
        barrier.wait(barrier.arrive());
    }
}

__global__ void with_two_stages(const int *in, int *out) {
    __shared__ int tiles[2][THREADS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    cg::thread_block block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int used = 0, fetched = 0; used < TILES; used++) {
        for (; fetched < TILES && fetched < used + 2; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tiles[fetched % 2], in + fetched * THREADS, sizeof tiles[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        out[threadIdx.x] += mirrored(tiles[used % 2]);
        pipeline.consumer_release();
    }
}

__global__ void with_groups(const int *in, int *out) {
    __shared__ int tile[THREADS];
    cg::thread_block block = cg::this_thread_block();
    for (int i = 0; i < TILES; i++) {
        cg::memcpy_async(block, tile, in + i * THREADS, sizeof tile);
        cg::wait(block);
        out[threadIdx.x] += mirrored(tile);
        block.sync();
    }
}

// An extra warp produces, and the others consume.
__global__ void with_a_producer(const int *in, int *out) {
    __shared__ int tile[THREADS];
    __shared__ Barrier empty, full;
    start(empty, THREADS + 32);
    start(full, THREADS + 32);
    for (int i = 0; i < TILES; i++) {
        if (threadIdx.x >= THREADS) {
            empty.arrive_and_wait();
            for (int j = threadIdx.x - THREADS; j < THREADS; j += 32) tile[j] = in[i * THREADS + j];
            (void)full.arrive();
        } else {
            (void)empty.arrive();
            full.arrive_and_wait();
            out[threadIdx.x] += mirrored(tile);
        }
    }
}

int main() {
    int *in = managed<int>(THREADS * TILES);
    for (int i = 0; i < THREADS * TILES; i++) in[i] = i;
    for (auto kernel : {with_a_barrier, with_two_stages, with_groups, with_a_producer}) {
        int *out = managed<int>(THREADS);
        kernel<<<1, kernel == with_a_producer ? THREADS + 32 : THREADS>>>(in, out);
        FINISH();
        CHECK_EACH(THREADS, out[i], TILES * (THREADS - 1 - i) + THREADS * TILES * (TILES - 1) / 2);
    }
    return verdict();
}
