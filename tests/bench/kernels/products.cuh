// Dense products.

KERNEL void matmul_naive(int m, int n, int k, const float *a, const float *b, float *c) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= m || column >= n) return;
    float sum = 0;
    for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
    c[row * n + column] = sum;
}

KERNEL void matmul_tiled(int m, int n, int k, const float *a, const float *b, float *c) {
    __shared__ float as[16][16], bs[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, column = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int t = 0; t < k; t += 16) {
        as[ty][tx] = row < m && t + tx < k ? a[row * k + t + tx] : 0.f;
        bs[ty][tx] = column < n && t + ty < k ? b[(t + ty) * n + column] : 0.f;
        __syncthreads();
        for (int i = 0; i < 16; i++) sum += as[ty][i] * bs[i][tx];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

// A block computes 128 by 128 results, and a thread 8 by 8.
KERNEL void __launch_bounds__(256) matmul_registers(int n, int k, const float *a, const float *b, float *c) {
    __shared__ float as[8][128], bs[8][128];
    int tid = threadIdx.x, tx = tid % 16, ty = tid / 16;
    a += blockIdx.y * 128 * k, b += blockIdx.x * 128, c += blockIdx.y * 128 * n + blockIdx.x * 128;
    float sums[8][8] = {};
    for (int t = 0; t < k; t += 8, a += 8, b += 8 * n) {
        for (int i = 0; i < 4; i++) {
            as[tid % 8][tid / 8 + 32 * i] = a[(tid / 8 + 32 * i) * k + tid % 8];
            bs[tid / 128 + 2 * i][tid % 128] = b[(tid / 128 + 2 * i) * n + tid % 128];
        }
        __syncthreads();
        for (int p = 0; p < 8; p++) {
            float left[8], right[8];
            for (int i = 0; i < 8; i++) left[i] = as[p][ty * 8 + i], right[i] = bs[p][tx * 8 + i];
            for (int i = 0; i < 8; i++)
                for (int j = 0; j < 8; j++) sums[i][j] += left[i] * right[j];
        }
        __syncthreads();
    }
    for (int i = 0; i < 8; i++)
        for (int j = 0; j < 8; j++) c[(ty * 8 + i) * n + tx * 8 + j] = sums[i][j];
}

// A warp takes a row. A word holds eight weights, and four words share a scale.
KERNEL void gemv_int4(int columns, const u32 *__restrict__ weights, const __half *__restrict__ scales,
                      const float *__restrict__ x, float *__restrict__ y) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, words = columns / 8;
    float sum = 0;
    for (int w = threadIdx.x; w < words; w += 32) {
        u32 packed = weights[row * words + w];
        float part = 0;
#pragma unroll
        for (int j = 0; j < 8; j++) part += (int(packed >> 4 * j & 15) - 8) * x[8 * w + j];
        sum += part * __half2float(scales[(row * words + w) / 4]);
    }
    sum = warp_sum(sum);
    if (threadIdx.x == 0) y[row] = sum;
}

// A thread takes a query of 32 numbers, with a running softmax over tiles of 16 keys.
KERNEL void attention(int length, const float *queries, const float *keys, const float *values, float *out) {
    __shared__ float ks[16 * 32], vs[16 * 32];
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    float query[32], sums[32] = {}, largest = -INFINITY, total = 0;
    for (int d = 0; d < 32; d++) query[d] = queries[row * 32 + d] * 0.17677669f;
    for (int start = 0; start < length; start += 16) {
        for (int i = threadIdx.x; i < 16 * 32; i += blockDim.x) ks[i] = keys[start * 32 + i], vs[i] = values[start * 32 + i];
        __syncthreads();
        for (int j = 0; j < 16; j++) {
            float score = 0;
            for (int d = 0; d < 32; d++) score += query[d] * ks[j * 32 + d];
            float next = fmaxf(largest, score), fade = __expf(largest - next), weight = __expf(score - next);
            for (int d = 0; d < 32; d++) sums[d] = sums[d] * fade + weight * vs[j * 32 + d];
            total = total * fade + weight, largest = next;
        }
        __syncthreads();
    }
    for (int d = 0; d < 32; d++) out[row * 32 + d] = sums[d] / total;
}

KERNEL void nearest_centroid(int n, int dimensions, int k, const float *points, const float *centroids, int *labels) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float best = INFINITY;
    int label = 0;
    for (int c = 0; c < k; c++) {
        float distance = 0;
        for (int d = 0; d < dimensions; d++) {
            float difference = points[d * n + i] - centroids[c * dimensions + d];
            distance += difference * difference;
        }
        if (distance < best) best = distance, label = c;
    }
    labels[i] = label;
}
