// A launch that has worked before is still checked against everything that has changed since.

#include "driver.h"

static CUresult launch_count(CUfunction count, unsigned blocks, unsigned threads, unsigned shared_bytes) {
    return cuLaunchKernel(count, blocks, 1, 1, threads, 1, 1, shared_bytes, nullptr, nullptr, nullptr);
}

int main() {
    CUcontext primary = start();
    CUmodule module = load_module();
    CUfunction scale = function_of(module, "scale"), count = function_of(module, "count");
    CUdeviceptr values = filled(1);
    CUstream stream = new_stream();
    for (unsigned addend : {1, 2, 3}) OK(launch_scale(scale, values, 2, addend, stream));
    EXPECT(read_words(values) == all(((1 * 2 + 1) * 2 + 2) * 2 + 3));

    CUgraph graph;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch_scale(scale, values, 0, 0, stream));
    OK(cuStreamEndCapture(stream, &graph));
    EXPECT(read_words(values) == all(19));

    OK(launch_scale(scale, values, 1, 0, stream));
    EXPECT_STATUS(cuLaunchKernel(scale, 1, 1, 1, words, 1, 1, 0, stream, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);
    OK(cuStreamDestroy(stream));
    EXPECT_STATUS(launch_scale(scale, values, 1, 0, stream), CUDA_ERROR_INVALID_HANDLE);

    for (unsigned blocks : {1, 2}) OK(launch_count(count, blocks, 64, 1024));
    EXPECT_STATUS(launch_count(count, 0, 64, 1024), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(launch_count(count, 1, 65, 1024), CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetAttribute(count, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 512));
    EXPECT_STATUS(launch_count(count, 1, 64, 1024), CUDA_ERROR_INVALID_VALUE);
    CUdeviceptr counter;
    OK(cuModuleGetGlobal(&counter, nullptr, module, "counter"));
    EXPECT(read_words(counter, 1)[0] == 5 + 3 * 64);

    CUcontext other;
    OK(launch_count(count, 1, 64, 0));
    OK(cuCtxCreate(&other, 0, 0));
    EXPECT_STATUS(launch_count(count, 1, 64, 0), CUDA_ERROR_INVALID_HANDLE);
    OK(cuCtxSetCurrent(primary));
    OK(launch_count(count, 1, 64, 0));
    std::thread([&] { OK(cuModuleUnload(module)); }).join();
    EXPECT_STATUS(launch_count(count, 1, 64, 0), CUDA_ERROR_INVALID_HANDLE);

    module = load_module();
    count = function_of(module, "count");
    OK(launch_count(count, 1, 64, 0));
    OK(launch_count(function_of(module, "stop"), 1, 1, 0));
    EXPECT_STATUS(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
    EXPECT_STATUS(launch_count(count, 1, 64, 0), CUDA_ERROR_LAUNCH_FAILED);
}
