// A kernel that launches a kernel, and a launch in clusters of two blocks, fail; the program goes on.

#include "check.h"

__global__ void child(int *out) { *out += 1; }
__global__ void parent(int *out) { child<<<1, 1>>>(out); }

static cudaError_t launch_in_clusters(unsigned blocks, int *out) {
    cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {blocks, 1, 1};
    cudaLaunchConfig_t launch = {dim3(blocks), dim3(1), 0, nullptr, &cluster, 1};
    return cudaLaunchKernelEx(&launch, child, out);
}

int main() {
    int *out = managed<int>(1);
    parent<<<1, 1>>>(out);
    CHECK(cudaGetLastError(), cudaErrorInvalidPtx);
    CHECK(launch_in_clusters(2, out) != cudaSuccess, true);
    cudaGetLastError();
    OK(launch_in_clusters(1, out));
    FINISH();
    CHECK(*out, 1);
    return verdict();
}
