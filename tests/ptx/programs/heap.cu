// malloc and free on the device.

#include "check.h"

constexpr int BLOCKS = 4, THREADS = 80, ALL = BLOCKS * THREADS;
constexpr size_t HEAP = 8 << 20;

__device__ int id() { return blockIdx.x * THREADS + threadIdx.x; }
__host__ __device__ int length(int id) { return 1 + id * 37 % 300; }

__global__ void allocates(int **blocks) {
    int *block = blocks[id()] = (int *)malloc(length(id()) * sizeof(int));
    for (int i = 0; block && i < length(id()); i++) block[i] = id();
}

// Another thread of a later kernel reads and frees each block. Blocks that overlapped would spoil the sums.
__global__ void frees(int **blocks, int *sums) {
    int owner = ALL - 1 - id(), *block = blocks[owner];
    sums[owner] = size_t(block) % 16;
    for (int i = 0; block && i < length(owner); i++) sums[owner] += block[i];
    free(block);
    free(nullptr);
}

// In all, several times the heap's size.
__global__ void reuses(int *successes) {
    for (int turn = 0; turn < 40; turn++) {
        volatile char *block = new char[4000];
        if (!block) continue;
        block[3999] = turn;
        successes[id()] += block[3999] == turn;
        delete[] block;
    }
}

__global__ void asks_for(size_t bytes, int *got) {
    void *block = malloc(bytes);
    *got = block != nullptr;
    free(block);
}

int main() {
    OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, HEAP));
    int **blocks = managed<int *>(ALL), *out = managed<int>(ALL);
    allocates<<<BLOCKS, THREADS>>>(blocks);
    frees<<<BLOCKS, THREADS>>>(blocks, out);
    FINISH();
    CHECK_EACH(ALL, out[i], i * length(i));

    out = managed<int>(ALL);
    reuses<<<BLOCKS, THREADS>>>(out);
    FINISH();
    CHECK_EACH(ALL, out[i], 40);

    for (size_t bytes : {4 * HEAP, HEAP / 4, ~size_t(0), HEAP / 3}) {
        asks_for<<<1, 1>>>(bytes, out);
        FINISH();
        CHECK(*out, bytes < HEAP);
    }
    return verdict();
}
