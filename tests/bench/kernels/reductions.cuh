// Reductions and scans, and the normalisations that are built on them.

__device__ inline float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_xor_sync(FULL_MASK, value, offset);
    return value;
}

__device__ inline float warp_max(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value = fmaxf(value, __shfl_xor_sync(FULL_MASK, value, offset));
    return value;
}

__device__ inline float block_sum(float value, float *partial) {
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_sum(threadIdx.x % 32 < blockDim.x / 32 ? partial[threadIdx.x % 32] : 0.f);
}

KERNEL void reduce_shared(u32 n, const float *in, float *out) {
    DYNAMIC_SHARED(float, partial);
    u32 tid = threadIdx.x, i = blockIdx.x * blockDim.x * 2 + tid;
    partial[tid] = (i < n ? in[i] : 0) + (i + blockDim.x < n ? in[i + blockDim.x] : 0);
    __syncthreads();
    for (u32 stride = blockDim.x / 2; stride > 0; stride >>= 1) {
        if (tid < stride) partial[tid] += partial[tid + stride];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}

KERNEL void dot_shuffle(int n, const float *a, const float *b, float *result) {
    __shared__ float partial[32];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += a[i] * b[i];
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(FULL_MASK, sum, offset);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
        for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(FULL_MASK, sum, offset);
        if (threadIdx.x == 0) atomicAdd(result, sum);
    }
}

KERNEL void argmax_rows(int columns, const float *in, int *out) {
    __shared__ float values[256];
    __shared__ int places[256];
    const float *row = in + (size_t)blockIdx.x * columns;
    int tid = threadIdx.x, place = 0;
    float best = -INFINITY;
    for (int i = tid; i < columns; i += 256)
        if (row[i] > best) best = row[i], place = i;
    values[tid] = best, places[tid] = place;
    __syncthreads();
    for (int stride = 128; stride > 0; stride >>= 1) {
        if (tid < stride && values[tid + stride] > values[tid])
            values[tid] = values[tid + stride], places[tid] = places[tid + stride];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = places[0];
}

KERNEL void scan_blelloch(int n, const int *in, int *out) {
    DYNAMIC_SHARED(int, tree);
    int tid = threadIdx.x, base = blockIdx.x * n, offset = 1;
    tree[2 * tid] = in[base + 2 * tid], tree[2 * tid + 1] = in[base + 2 * tid + 1];
    for (int d = n >> 1; d > 0; d >>= 1, offset *= 2) {
        __syncthreads();
        if (tid < d) tree[offset * (2 * tid + 2) - 1] += tree[offset * (2 * tid + 1) - 1];
    }
    if (tid == 0) tree[n - 1] = 0;
    for (int d = 1; d < n; d *= 2) {
        offset >>= 1;
        __syncthreads();
        if (tid < d) {
            int left = offset * (2 * tid + 1) - 1, right = offset * (2 * tid + 2) - 1, carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    __syncthreads();
    out[base + 2 * tid] = tree[2 * tid], out[base + 2 * tid + 1] = tree[2 * tid + 1];
}

__device__ inline int warp_scan(int value, int lane) {
    for (int distance = 1; distance < 32; distance *= 2) {
        int before = __shfl_up_sync(FULL_MASK, value, distance);
        if (lane >= distance) value += before;
    }
    return value;
}

KERNEL void scan_shuffle(const int *in, int *out) {
    __shared__ int totals[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int value = warp_scan(in[i], lane);
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    if (warp == 0) totals[lane] = warp_scan(lane < blockDim.x / 32 ? totals[lane] : 0, lane);
    __syncthreads();
    out[i] = value + (warp > 0 ? totals[warp - 1] : 0);
}

KERNEL void compact_ballot(int columns, const float *in, float *out, int *counts) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32, count = 0;
    for (int i = lane; i < columns; i += 32) {
        float value = in[row * columns + i];
        u32 kept = __ballot_sync(FULL_MASK, value > 0);
        if (value > 0) out[row * columns + count + __popc(kept & ((1u << lane) - 1))] = value;
        count += __popc(kept);
    }
    if (lane == 0) counts[row] = count;
}

KERNEL void softmax(int columns, const float *in, float *out) {
    int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
    const float *x = in + row * columns;
    float *y = out + row * columns, largest = -INFINITY, sum = 0;
    for (int i = lane; i < columns; i += 32) largest = fmaxf(largest, x[i]);
    largest = warp_max(largest);
    for (int i = lane; i < columns; i += 32) sum += y[i] = expf(x[i] - largest);
    float inverse = 1.f / warp_sum(sum);
    for (int i = lane; i < columns; i += 32) y[i] *= inverse;
}

KERNEL void layer_norm(int columns, const float *__restrict__ in, const float *__restrict__ gain,
                       const float *__restrict__ bias, float *__restrict__ out) {
    __shared__ float sums[32], squares[32];
    const float *x = in + (size_t)blockIdx.x * columns;
    float sum = 0, square = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += x[i];
    float mean = block_sum(sum, sums) / columns;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) square += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrtf(block_sum(square, squares) / columns + 1e-5f);
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        out[(size_t)blockIdx.x * columns + i] = (x[i] - mean) * scale * gain[i] + bias[i];
}
