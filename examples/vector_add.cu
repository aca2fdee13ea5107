// Adds two vectors on the GPU, and checks every sum on the CPU.

#include <cstdio>
#include <cstdlib>
#include <vector>

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

__global__ void add(const float *a, const float *b, float *sum, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) sum[i] = a[i] + b[i];
}

int main() {
    const int count = 1000003;
    const size_t bytes = count * sizeof(float);
    std::vector<float> a(count), b(count), sum(count);
    for (int i = 0; i < count; i++) {
        a[i] = i * 0.1f;
        b[i] = 1.0f / (i + 1);
    }

    float *device_a, *device_b, *device_sum;
    check(cudaMalloc(&device_a, bytes));
    check(cudaMalloc(&device_b, bytes));
    check(cudaMalloc(&device_sum, bytes));
    check(cudaMemcpy(device_a, a.data(), bytes, cudaMemcpyHostToDevice));
    check(cudaMemcpy(device_b, b.data(), bytes, cudaMemcpyHostToDevice));
    add<<<(count + 255) / 256, 256>>>(device_a, device_b, device_sum, count);
    check(cudaGetLastError());
    check(cudaMemcpy(sum.data(), device_sum, bytes, cudaMemcpyDeviceToHost));

    int right = 0;
    for (int i = 0; i < count; i++) right += sum[i] == a[i] + b[i];
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    std::printf("%d of %d sums are right, on %s\n", right, count, device.name);
    return right == count ? 0 : 1;
}
