// Two streams and events. The first stream is held back, so only the event can make the second see its results.

#include <atomic>
#include <thread>

#include "check.h"

constexpr int count = 4096;

__global__ void scale_and_add(int *values, int factor, int addend) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = values[i] * factor + addend;
}

static std::atomic<bool> released;

int main() {
    cudaStream_t first, second;
    cudaEvent_t start, scaled, done;
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    for (cudaEvent_t *event : {&start, &scaled, &done}) OK(cudaEventCreate(event));
    int *pinned;
    OK(cudaMallocHost(&pinned, count * sizeof(int)));
    for (int i = 0; i < count; i++) pinned[i] = i;
    DeviceArray<int> values(count);
    // NVIDIA's driver may wait for the device when it first loads a kernel.
    scale_and_add<<<1, 1>>>(values.data, 1, 0);
    OK(cudaDeviceSynchronize());

    OK(cudaEventRecord(start, first));
    OK(cudaLaunchHostFunc(first, [](void *) { while (!released) std::this_thread::yield(); }, nullptr));
    OK(cudaMemcpyAsync(values.data, pinned, count * sizeof(int), cudaMemcpyHostToDevice, first));
    scale_and_add<<<count / 256, 256, 0, first>>>(values.data, 3, 1);
    OK(cudaEventRecord(scaled, first));

    OK(cudaStreamWaitEvent(second, scaled));
    scale_and_add<<<count / 256, 256, 0, second>>>(values.data, 5, 2);
    OK(cudaMemcpyAsync(pinned, values.data, count * sizeof(int), cudaMemcpyDeviceToHost, second));
    OK(cudaEventRecord(done, second));
    EXPECT_STATUS(cudaEventQuery(done), cudaErrorNotReady);
    EXPECT_STATUS(cudaStreamQuery(second), cudaErrorNotReady);

    released = true;
    OK(cudaEventSynchronize(done));
    for (int i = 0; i < count; i++) EXPECT(pinned[i] == (i * 3 + 1) * 5 + 2);
    float milliseconds = 0;
    OK(cudaEventElapsedTime(&milliseconds, start, done));
    EXPECT(milliseconds > 0);
    for (cudaStream_t stream : {first, second}) OK(cudaStreamDestroy(stream));
    OK(cudaFreeHost(pinned));
}
