// Gathers, searches and scatters.

KERNEL void spmv_csr(int rows, const int *starts, const int *columns, const float *values, const float *x, float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}

KERNEL void spmv_warp_f64(int rows, const int *__restrict__ starts, const int *__restrict__ columns,
                          const double *__restrict__ values, const double *__restrict__ x, double *y) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    double sum = 0;
    for (int j = starts[row] + lane; j < starts[row + 1]; j += 32) sum += values[j] * x[columns[j]];
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(FULL_MASK, sum, offset);
    if (lane == 0) y[row] = sum;
}

KERNEL void embedding_bag(int bag, int width, const long long *ids, const float *table, float *out) {
    for (int column = threadIdx.x; column < width; column += blockDim.x) {
        float sum = 0;
        for (int j = 0; j < bag; j++) sum += table[ids[blockIdx.x * bag + j] * width + column];
        out[blockIdx.x * width + column] = sum;
    }
}

KERNEL void binary_search(int n, int size, const int *sorted, const int *keys, int *positions) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    positions[i] = low;
}

KERNEL void relax_edges(int nodes, const int *starts, const int *targets, const int *weights, const int *distances,
                        int *next) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= nodes) return;
    int distance = distances[node];
    for (int edge = starts[node]; edge < starts[node + 1]; edge++)
        atomicMin(&next[targets[edge]], distance + weights[edge]);
}

KERNEL void scatter_add(int n, const int *indices, const float *values, float *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&sums[indices[i]], values[i]);
}

KERNEL void histogram(int n, const u8 *bytes, u32 *bins) {
    __shared__ u32 counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        atomicAdd(&counts[bytes[i]], 1u);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

// The tree is a heap of intervals, whose second half are leaves.
KERNEL void tree_query(int nodes, const float2 *bounds, const float *points, int *hits) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, stack[32], depth = 0, count = 0;
    float point = points[i];
    stack[depth++] = 1;
    while (depth > 0) {
        int node = stack[--depth];
        float2 interval = bounds[node];
        if (point < interval.x || point > interval.y) continue;
        if (2 * node >= nodes) {
            count++;
        } else {
            stack[depth++] = 2 * node;
            stack[depth++] = 2 * node + 1;
        }
    }
    hits[i] = count;
}

KERNEL void bucket_min(int n, const int *keys, const int *values, int *least) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicMin(&least[keys[i]], values[i]);
}

KERNEL void atomic_sum(int n, const float *values, float *sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(sum, values[i]);
}
