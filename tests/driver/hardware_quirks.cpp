// Plays what ROCr does on some machines and the software GPU never does, by standing between HIP and HSA.
// The argument names the case.

#include <dlfcn.h>
#include <unistd.h>

#include "driver.h"

using QueueCallback = void (*)(int status, void *queue, void *data);

static std::string quirk;
static std::atomic<QueueCallback> queue_callback;
static void *queue_data, *last_queue;

static bool is_setenv() { return quirk == "setenv" || quirk == "setenv_again"; }

template <class Function> static Function *real(Function *, const char *name) {
    return (Function *)dlsym(dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}
#define REAL(name) real(name, #name)

extern "C" {
int hsa_init() {
    // AMD's own builds of HIP and ROCr set variables for their logging as they start.
    if (is_setenv()) setenv("SET_BY_THE_RUNTIME", "1", 1);
    return REAL(hsa_init)();
}

int hsa_queue_create(uint64_t agent, unsigned size, int kind, QueueCallback callback, void *data, unsigned scratch, unsigned lds, void **queue) {
    int status = REAL(hsa_queue_create)(agent, size, kind, callback, data, scratch, lds, queue);
    queue_data = data, last_queue = *queue, queue_callback = callback;
    return status;
}

int hsa_amd_agent_memory_pool_get_info(uint64_t agent, uint64_t pool, int attribute, void *value) {
    const int link_info = 2, atomic_support = 16;
    int status = REAL(hsa_amd_agent_memory_pool_get_info)(agent, pool, attribute, value);
    if (quirk == "no_atomics" && attribute == link_info && status == 0) std::memset((char *)value + atomic_support, 0, 2);
    const int access = 0, not_by_default = 2, location = 17, on_a_gpu = 1;
    if (quirk == "no_peers" && attribute == access && status == 0 && *(int *)value == not_by_default) {
        int place = 0;
        real((int (*)(uint64_t, int, void *))nullptr, "hsa_amd_memory_pool_get_info")(pool, location, &place);
        if (place == on_a_gpu) *(int *)value = 0;
    }
    return status;
}
}

static void queue_error(int hsa_status, CUresult expected) {
    static std::atomic<int> delivered{-1};
    new Gate(nullptr);
    OK(cuStreamAddCallback(nullptr, [](CUstream, CUresult state, void *) { delivered = state; }, nullptr, 0));
    queue_callback.load()(hsa_status, last_queue, queue_data);
    while (delivered < 0) std::this_thread::yield();
    EXPECT(delivered == expected);
    EXPECT_STATUS(cuCtxSynchronize(), expected);
}

static void no_atomics() {
    int is_supported;
    CUdeviceptr managed, values = filled(1);
    OK(cuDeviceGetAttribute(&is_supported, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, 0));
    EXPECT(!is_supported);
    EXPECT_STATUS(cuMemAllocManaged(&managed, bytes, CU_MEM_ATTACH_GLOBAL), CUDA_ERROR_NOT_SUPPORTED);
    OK(launch_scale(function_of(load_module(), "scale"), values, 2, 3));
    EXPECT(read_words(values) == all(5));

    CUmodule module;
    OK(cuModuleLoadData(&module, R"(.version 7.0 .target sm_70 .address_size 64
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
        .global .b8 text[2] = {10, 0};
        .entry greet() { .reg .b64 format; .reg .b32 count; mov.u64 format, text; call (count), vprintf, (format, 0); })"));
    EXPECT_STATUS(cuLaunchKernel(function_of(module, "greet"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_NOT_SUPPORTED);
}

static void no_peers() {
    CUDA_RESOURCE_DESC linear = {CU_RESOURCE_TYPE_LINEAR};
    linear.res.linear = {filled(0), CU_AD_FORMAT_FLOAT, 1, bytes};
    start(1);
    CUDA_TEXTURE_DESC settings = {};
    CUtexObject texture;
    EXPECT_STATUS(cuTexObjectCreate(&texture, &linear, &settings, nullptr), CUDA_ERROR_INVALID_VALUE);
}

int main(int, char **arguments) {
    quirk = arguments[1];
    std::atexit([] { std::puts("the program's exit handler ran"); });
    if (is_setenv()) setenv("CUDA_VISIBLE_DEVICES", "1", 1);
    if (quirk == "setenv_again") setenv("SET_BY_THE_RUNTIME", "0", 1);
    start();
    if (is_setenv()) {
        int devices;
        OK(cuDeviceGetCount(&devices));
        EXPECT(devices == 1 && getenv("CUDA_VISIBLE_DEVICES") && !getenv("HIP_SKIP_ABORT_ON_GPU_ERROR"));
        EXPECT(getenv("SET_BY_THE_RUNTIME") == std::string("1"));
    }
    if (quirk == "no_atomics") no_atomics();
    if (quirk == "no_peers") no_peers();
    if (quirk == "aperture_violation") queue_error(41, CUDA_ERROR_ILLEGAL_ADDRESS);
    if (quirk == "illegal_instruction") queue_error(42, CUDA_ERROR_LAUNCH_FAILED);
    if (quirk == "no_scratch") queue_error(0x1008, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    if (quirk == "endless_work") {
        CUdeviceptr flag = filled(0);
        CUfunction scale = function_of(load_module(), "scale");
        new Gate(nullptr);
        OK(launch_scale(scale, flag, 1, 1));
    }
    if (quirk == "full_queue") {
        static std::atomic<long> launches{0};
        new Gate(nullptr);
        std::thread([] {
            start();
            CUfunction count = function_of(load_module(), "count");
            while (!cuLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr)) launches++;
        }).detach();
        for (long before = -1; launches == 0 || launches != before; usleep(300000)) before = launches;
    }
    return 42;
}
