// A kernel's bad access becomes a sticky error, and no call hangs behind the dead queue.

#include "driver.h"

int main() {
    CUcontext context = start();
    CUmodule module = load_module();
    CUdeviceptr good = filled(1);
    CUstream stream = new_stream();
    CUevent event = new_event();
    static std::atomic<int> delivered{-1};
    Gate gate(stream);
    OK(launch_scale(function_of(module, "scale"), 0x1000, 1, 1, stream));
    OK(cuEventRecord(event, stream));
    OK(cuStreamAddCallback(stream, [](CUstream, CUresult state, void *) { delivered = state; }, nullptr, 0));
    gate.is_open = true;
    while (delivered < 0) std::this_thread::yield();
    EXPECT(delivered == CUDA_ERROR_ILLEGAL_ADDRESS);

    Words values(words);
    EXPECT_STATUS(cuMemcpyDtoH(values.data(), good, bytes), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_STATUS(cuEventSynchronize(event), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_STATUS(cuStreamQuery(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_STATUS(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT_STATUS(cuMemFree(good), CUDA_ERROR_ILLEGAL_ADDRESS);
    cuStreamDestroy(stream);
    cuModuleUnload(module);
    OK(cuDevicePrimaryCtxRelease(0));
    cuDevicePrimaryCtxRetain(&context, 0);
}
