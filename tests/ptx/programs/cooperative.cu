// A cooperative launch of as many blocks as the device says fit, which meet at grid-wide barriers.

#include <cooperative_groups.h>

#include "check.h"

namespace cg = cooperative_groups;

constexpr int THREADS = 64, TURNS = 10;

// On each turn every value moves down by one block and one thread.
__global__ void rotates(unsigned *values) {
    cg::grid_group grid = cg::this_grid();
    unsigned rank = grid.thread_rank(), value = rank;
    for (int turn = 0; turn < TURNS; turn++) {
        values[rank] = value;
        grid.sync();
        value = values[(rank + THREADS + 1) % grid.size()];
        grid.sync();
    }
    values[rank] = value;
}

__global__ void is_cooperative(unsigned *out) { *out = cg::this_grid().is_valid() ? 1 : 2; }

int main() {
    int per_processor, processors;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, rotates, THREADS, 0));
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    int most = per_processor * processors;
    CHECK(most >= 2, true);

    unsigned *values = managed<unsigned>(most * THREADS);
    void *arguments[] = {&values};
    for (int blocks : {most, 2, most}) {
        OK(cudaLaunchCooperativeKernel((void *)rotates, blocks, THREADS, arguments));
        FINISH();
        CHECK_EACH(blocks * THREADS, values[i], (i + TURNS * (THREADS + 1)) % (blocks * THREADS));
    }

    OK(cudaLaunchCooperativeKernel((void *)is_cooperative, 1, 1, arguments));
    FINISH();
    CHECK(*values, 1);
    is_cooperative<<<1, 1>>>(values);
    FINISH();
    CHECK(*values, 2);
    CHECK(cudaLaunchCooperativeKernel((void *)rotates, most + 1, THREADS, arguments), cudaErrorCooperativeLaunchTooLarge);
    return verdict();
}
