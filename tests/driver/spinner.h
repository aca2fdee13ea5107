// A kernel that waits for the host. A call that waits for that kernel would never return, so a watchdog ends the wait.

#pragma once

#include <cuda.h>

#include <chrono>
#include <future>
#include <thread>

#include "check.h"

inline const char *const spinner_ptx = R"(
.version 7.0
.target sm_70
.address_size 64

// Sets the second word, and waits for the first.
.visible .entry spin(.param .u64 flags)
{
    .reg .u64 %address;
    .reg .u32 %flag;
    .reg .pred %is_set;
    ld.param.u64 %address, [flags];
    st.volatile.u32 [%address + 4], 1;
again:
    nanosleep.u32 1000;
    ld.volatile.u32 %flag, [%address];
    setp.ne.u32 %is_set, %flag, 0;
    @!%is_set bra again;
    ret;
}
)";

// How long a call may take before it counts as waiting.
#ifndef PATIENCE_MS
#define PATIENCE_MS 10000
#endif

struct Spinner {
    volatile unsigned *flags;
    CUfunction kernel;

    Spinner() {
        CUmodule module;
        OK(cuModuleLoadData(&module, spinner_ptx));
        OK(cuModuleGetFunction(&kernel, module, "spin"));
        OK(cuMemHostAlloc((void **)&flags, 8, CU_MEMHOSTALLOC_DEVICEMAP));
    }

    void start(CUstream stream) {
        flags[0] = flags[1] = 0;
        void *arguments[] = {&flags};
        OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
        auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
        while (!flags[1]) {
            EXPECT(std::chrono::steady_clock::now() < deadline);
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        }
    }

    // Whether `calls` returned only when the kernel in `stream` had been let go.
    template <class Calls> bool holds_up(CUstream stream, Calls calls) {
        start(stream);
        std::promise<void> returned;
        auto watchdog = std::async(std::launch::async, [&] {
            bool is_late = returned.get_future().wait_for(std::chrono::milliseconds(PATIENCE_MS)) == std::future_status::timeout;
            flags[0] = 1;
            return is_late;
        });
        calls();
        returned.set_value();
        return watchdog.get();
    }
};
