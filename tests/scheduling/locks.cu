// Threads of one warp that wait for each other. Lockstep execution alone would hang on each of these.

#include <cuda/atomic>
#include <cuda/semaphore>

#include "check.h"

constexpr int BLOCKS = 2, THREADS = 70;

__device__ void count(volatile int *counter) { *counter = *counter + 1; }

__global__ void compare_and_swap(int *lock, int *counter) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    count(counter);
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void done_flag(int *lock, int *counter) {
    for (bool done = false; !done;) {
        if (atomicExch(lock, 1) == 0) {
            __threadfence();
            count(counter);
            __threadfence();
            atomicExch(lock, 0);
            done = true;
        }
    }
}

__device__ __noinline__ void acquire(int *lock) {
    for (unsigned pause = 8; atomicCAS(lock, 0, 1) != 0; pause = min(2 * pause, 256)) __nanosleep(pause);
    __threadfence();
}

__device__ __noinline__ void release(int *lock) {
    __threadfence();
    atomicExch(lock, 0);
}

__global__ void in_functions(int *lock, int *counter) {
    acquire(lock);
    count(counter);
    release(lock);
}

__global__ void test_before_set(int *word, int *counter) {
    cuda::atomic_ref<int, cuda::thread_scope_device> lock(*word);
    while (lock.exchange(1, cuda::memory_order_acquire) != 0)
        while (lock.load(cuda::memory_order_relaxed) != 0) {}
    ++*counter;
    lock.store(0, cuda::memory_order_release);
}

__global__ void tickets(int *words, int *counter) {
    cuda::atomic_ref<int, cuda::thread_scope_device> next(words[0]), serving(words[1]);
    int ticket = next.fetch_add(1, cuda::memory_order_relaxed);
    while (serving.load(cuda::memory_order_acquire) != ticket) {}
    ++*counter;
    serving.store(ticket + 1, cuda::memory_order_release);
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> semaphore(1);

__global__ void with_a_semaphore(int *, int *counter) {
    semaphore.acquire();
    ++*counter;
    semaphore.release();
}

// Several locks in shared memory, taken repeatedly, with a barrier and a warp operation after them.
__global__ void buckets(int *, int *counter) {
    __shared__ int locks[4], counts[4];
    if (threadIdx.x < 4) locks[threadIdx.x] = counts[threadIdx.x] = 0;
    __syncthreads();
    for (int turn = 0; turn < 3; turn++) {
        int bucket = (threadIdx.x + turn) % 4;
        while (atomicCAS(&locks[bucket], 0, 1) != 0) {}
        __threadfence_block();
        count(&counts[bucket]);
        __threadfence_block();
        atomicExch(&locks[bucket], 0);
    }
    __syncthreads();
    if (threadIdx.x >= 32) return;
    int total = __reduce_add_sync(~0u, threadIdx.x < 4 ? counts[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(counter, total / 3);
}

// The vote after the lock needs the whole warp together again.
__global__ void vote_afterwards(int *lock, int *counter) {
    acquire(lock);
    release(lock);
    int lanes = __popc(__ballot_sync(~0u, true));
    if (threadIdx.x % 32 == 0) atomicAdd(counter, lanes);
}

// Each thread waits for the one after it.
__global__ void relay(int *, int *counter) {
    __shared__ volatile int turn;
    if (threadIdx.x == 0) turn = THREADS - 1;
    __syncthreads();
    while (turn != threadIdx.x) {}
    atomicAdd(counter, 1);
    turn = threadIdx.x - 1;
}

int main() {
    void (*const kernels[])(int *, int *) = {compare_and_swap, done_flag, in_functions, test_before_set, tickets,
                                             with_a_semaphore, buckets,   vote_afterwards, relay};
    for (auto kernel : kernels) {
        std::printf("kernel %d\n", checks);
        std::fflush(stdout);
        int *words = managed<int>(3);
        kernel<<<BLOCKS, THREADS>>>(words, words + 2);
        FINISH();
        CHECK(words[2], BLOCKS * THREADS);
    }
    return verdict();
}
