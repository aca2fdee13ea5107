// The start of a program that uses the driver API alone.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>

inline bool succeeded(CUresult result, const char *call) {
    if (result != CUDA_SUCCESS) std::printf("%s gave error %d\n", call, result);
    return result == CUDA_SUCCESS;
}
#define TRY(call) succeeded(call, #call)
#define MUST(call) (TRY(call) ? void() : std::exit(1))

inline void start_driver() {
    CUdevice device;
    CUcontext context;
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    MUST(cuInit(0));
    MUST(cuDeviceGet(&device, 0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
    MUST(cuCtxSetCurrent(context));
}
