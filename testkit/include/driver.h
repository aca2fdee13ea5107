// What programs that use the driver API share: a context, a small module, buffers and streams.

#pragma once

#include <cuda.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <string>
#include <thread>

#include "check.h"

inline const char *const kernels_ptx = R"(
.version 7.0
.target sm_70
.address_size 64

.visible .global .align 4 .u32 counter = 5;
.visible .global .align 4 .u32 zeroes[100];
.visible .global .align 8 .u64 pointer_to_counter = generic(counter);

// values[i] = values[i] * factor + addend
.visible .entry scale(.param .u8 factor, .param .u64 values, .param .u32 addend)
{
    .reg .u32 %index, %value, %factor, %addend, %block, %size;
    .reg .u64 %address;
    mov.u32 %index, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %size, %ntid.x;
    mad.lo.u32 %index, %block, %size, %index;
    ld.param.u8 %factor, [factor];
    ld.param.u64 %address, [values];
    ld.param.u32 %addend, [addend];
    mad.wide.u32 %address, %index, 4, %address;
    ld.u32 %value, [%address];
    mad.lo.u32 %value, %value, %factor, %addend;
    st.u32 [%address], %value;
    ret;
}

.visible .entry count() .maxntid 64, 1, 1
{
    .reg .u64 %address;
    ld.global.u64 %address, [pointer_to_counter];
    red.add.u32 [%address], 1;
    ret;
}

.visible .entry stop()
{
    trap;
}
)";

constexpr unsigned words = 64, bytes = words * 4;
using Words = std::vector<unsigned>;

inline CUcontext start(CUdevice device = 0) {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

inline CUmodule load_module() {
    CUmodule module;
    OK(cuModuleLoadData(&module, kernels_ptx));
    return module;
}

inline CUfunction function_of(CUmodule module, const char *name) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

inline CUresult launch_scale(CUfunction scale, CUdeviceptr values, unsigned char factor, unsigned addend, CUstream stream = nullptr) {
    void *arguments[] = {&factor, &values, &addend};
    return cuLaunchKernel(scale, 1, 1, 1, words, 1, 1, 0, stream, arguments, nullptr);
}

inline CUdeviceptr filled(unsigned value, size_t count = words) {
    CUdeviceptr address;
    OK(cuMemAlloc(&address, count * 4));
    OK(cuMemsetD32(address, value, count));
    OK(cuCtxSynchronize());
    return address;
}

inline Words read_words(CUdeviceptr address, size_t count = words) {
    Words values(count);
    OK(cuMemcpyDtoH(values.data(), address, count * 4));
    return values;
}

inline Words all(unsigned value) { return Words(words, value); }

inline CUstream new_stream(unsigned flags = CU_STREAM_DEFAULT) {
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

inline CUevent new_event(unsigned flags = CU_EVENT_DEFAULT) {
    CUevent event;
    OK(cuEventCreate(&event, flags));
    return event;
}

// For what happens on another thread, such as the destructor of a user object.
template <class Condition> bool eventually(Condition holds) {
    for (int tries = 0; tries < 10000 && !holds(); tries++) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return holds();
}

// Holds up a stream until it is opened.
struct Gate {
    std::atomic<bool> is_open{false};

    explicit Gate(CUstream stream) {
        OK(cuLaunchHostFunc(stream, [](void *gate) { while (!static_cast<Gate *>(gate)->is_open) std::this_thread::yield(); }, this));
    }
};
