// What Volta's independent scheduling of threads allows: lanes of one warp that meet, or wait, in different places.

#include <cuda/atomic>
#include <cuda/barrier>

#include "check.h"

#pragma nv_diag_suppress static_var_with_dynamic_init

constexpr int THREADS = 64;
using Flag = cuda::atomic_ref<int, cuda::thread_scope_block>;

// Keeps the compiler from merging the arms of a branch.
__device__ void mark(int *marks) { atomicAdd(marks + THREADS, 1); }

// Every kernel gives each thread its neighbour's number, id ^ 1.

__global__ void shuffles_from_two_arms(int *out) {
    int id = threadIdx.x;
    if (id % 2) {
        mark(out);
        asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(id));
    } else {
        id += 100;
        asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 0x1f, -1;" : "+r"(id));
    }
    out[threadIdx.x] = id % 100;
}

__global__ void warp_barrier_from_two_arms(int *out) {
    __shared__ volatile int slots[THREADS];
    int id = threadIdx.x;
    if (id % 2) {
        slots[id] = id;
        __syncwarp();
        mark(out);
        out[id] = slots[id - 1];
    } else {
        mark(out);
        slots[id] = id;
        __syncwarp();
        out[id] = slots[id + 1];
    }
}

__global__ void block_barrier_from_two_arms(int *out) {
    __shared__ volatile int slots[THREADS];
    int id = threadIdx.x;
    if (id % 2) {
        slots[id] = id;
        asm volatile("barrier.sync 0;" ::: "memory");
        mark(out);
        out[id] = slots[id - 1];
    } else {
        mark(out);
        slots[id] = id;
        asm volatile("barrier.cta.sync 0;" ::: "memory");
        out[id] = slots[id + 1];
    }
}

__device__ __noinline__ int exchange(int value) { return __shfl_xor_sync(~0u, value, 1); }

__global__ void one_function_from_two_arms(int *out) {
    int id = threadIdx.x;
    if (id % 2) {
        mark(out);
        out[id] = exchange(id);
    } else {
        out[id] = exchange(id + 1000) % 1000;
        mark(out);
    }
    out[id] %= 1000;
}

// One instruction, which odd lanes reach in the loop's first turn and even lanes in its second.
__global__ void in_different_turns(int *out) {
    int id = threadIdx.x;
#pragma unroll 1
    for (int turn = 0; turn < blockDim.x / 32; turn++) {
        if (turn != id % 2) out[id] = __shfl_xor_sync(~0u, id, 1);
        mark(out);
    }
}

__global__ void ping_pong(int *out) {
    __shared__ int slots[THREADS];
    int id = threadIdx.x, got;
    slots[id] = -1;
    __syncthreads();
    if (id % 2) {
        while ((got = Flag(slots[id - 1]).load()) < 0) {}
        Flag(slots[id]).store(id);
    } else {
        Flag(slots[id]).store(id);
        mark(out);
        while ((got = Flag(slots[id + 1]).load()) < 0) {}
    }
    out[id] = got;
}

// The lane that is waited for does its part after the others' loop, in the text.
__global__ void waits_for_later_code(int *out) {
    __shared__ volatile int ready;
    ready = 0;
    __syncthreads();
    if (threadIdx.x != 5)
        while (!ready) {}
    mark(out);
    ready = 1;
    __syncthreads();
    out[threadIdx.x] = exchange(threadIdx.x);
}

// Even and odd lanes use one barrier in two roles.
__global__ void barrier_within_a_warp(int *out) {
    __shared__ int slots[THREADS];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    int id = threadIdx.x;
    if (id == 0) init(&barrier, THREADS);
    __syncthreads();
    if (id % 2) {
        barrier.arrive_and_wait();
        out[id] = slots[id];
    } else {
        slots[id + 1] = id;
        mark(out);
        (void)barrier.arrive();
        out[id] = id + 1;
    }
}

// Two locks, always taken in one order; a thread may leave from inside.
__global__ void nested_locks(int *out) {
    __shared__ int locks[3];
    int id = threadIdx.x;
    if (id < 3) locks[id] = 0;
    __syncthreads();
    while (Flag(locks[id % 2]).exchange(1)) {}
    if (id % 3 == 0) {
        out[id] = id ^ 1;
        Flag(locks[id % 2]).store(0);
        return;
    }
    while (Flag(locks[2]).exchange(1)) {}
    out[id] = id ^ 1;
    Flag(locks[2]).store(0);
    Flag(locks[id % 2]).store(0);
}

int main(int argc, char **argv) {
    void (*const kernels[])(int *) = {shuffles_from_two_arms, warp_barrier_from_two_arms, block_barrier_from_two_arms,
                                      one_function_from_two_arms, in_different_turns, ping_pong,
                                      waits_for_later_code, barrier_within_a_warp, nested_locks};
    for (size_t index = 0; index < std::size(kernels); index++) {
        if (argc > 1 && std::atoi(argv[1]) != index) continue;
        std::cout << "kernel " << index << std::endl;
        int *out = managed<int>(THREADS + 1);
        kernels[index]<<<1, THREADS>>>(out);
        FINISH();
        CHECK_EACH(THREADS, out[i], i ^ 1);
    }
    return verdict();
}
