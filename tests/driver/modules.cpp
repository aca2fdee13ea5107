// Modules, libraries, linking, function attributes and launches.

#include "driver.h"

static unsigned counter_of(CUmodule module) {
    CUdeviceptr address;
    OK(cuModuleGetGlobal(&address, nullptr, module, "counter"));
    return read_words(address, 1)[0];
}

static void variables() {
    CUmodule first = load_module(), second = load_module();
    CUdeviceptr address;
    size_t size;
    OK(cuModuleGetGlobal(&address, &size, first, "zeroes"));
    EXPECT(size == 400 && read_words(address, 100) == Words(100, 0));
    EXPECT_STATUS(cuModuleGetGlobal(&address, &size, first, "missing"), CUDA_ERROR_NOT_FOUND);
    EXPECT_STATUS(cuMemFree(address), CUDA_ERROR_INVALID_VALUE);

    CUfunction count = function_of(first, "count"), missing;
    EXPECT_STATUS(cuModuleGetFunction(&missing, first, "missing"), CUDA_ERROR_NOT_FOUND);
    OK(cuLaunchKernel(count, 2, 1, 1, 10, 1, 1, 0, nullptr, nullptr, nullptr));
    EXPECT(counter_of(first) == 25 && counter_of(second) == 5);
    OK(cuModuleUnload(first));
    EXPECT_STATUS(cuLaunchKernel(count, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_STATUS(cuModuleLoad(&first, "/no/such/file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
}

static void libraries() {
    std::string image = kernels_ptx;
    CUlibrary library;
    OK(cuLibraryLoadData(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    image.assign(image.size(), 'x');

    CUkernel kernel;
    unsigned kernel_count;
    const char *name;
    OK(cuLibraryGetKernelCount(&kernel_count, library));
    OK(cuLibraryGetKernel(&kernel, library, "count"));
    OK(cuKernelGetName(&name, kernel));
    EXPECT(kernel_count == 3 && std::string(name) == "count");

    // Each context has its own variables.
    CUmodule in_primary, in_own;
    CUcontext own;
    OK(cuLibraryGetModule(&in_primary, library));
    OK(cuCtxCreate(&own, 0, 0));
    OK(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 7, 1, 1, 0, nullptr, nullptr, nullptr));
    OK(cuLibraryGetModule(&in_own, library));
    EXPECT(counter_of(in_own) == 12);
    OK(cuCtxDestroy(own));
    EXPECT(counter_of(in_primary) == 5);
    EXPECT_STATUS(cuModuleUnload(in_primary), CUDA_ERROR_NOT_PERMITTED);
    OK(cuLibraryUnload(library));
    EXPECT_STATUS(cuKernelGetName(&name, kernel), CUDA_ERROR_INVALID_HANDLE);
}

static void linking() {
    std::string header = ".version 7.0\n.target sm_70\n.address_size 64\n";
    std::string callee = header + ".visible .global .u32 counter;\n.visible .func mark() { st.global.u32 [counter], 77; ret; }";
    std::string caller = header + ".extern .func mark();\n.visible .entry start() { call mark; ret; }";
    CUlinkState link;
    OK(cuLinkCreate(0, nullptr, nullptr, &link));
    for (auto &text : {caller, callee})
        OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, (void *)text.c_str(), text.size() + 1, "part", 0, nullptr, nullptr));
    void *image;
    size_t size;
    OK(cuLinkComplete(link, &image, &size));
    std::string saved((char *)image, size);
    OK(cuLinkDestroy(link));

    CUmodule module;
    OK(cuModuleLoadData(&module, saved.data()));
    OK(cuLaunchKernel(function_of(module, "start"), 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
    EXPECT(counter_of(module) == 77);
}

static void the_error_log() {
    char log[4096] = "untouched";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    CUmodule module;
    EXPECT_STATUS(cuModuleLoadDataEx(&module, ".version nonsense", 2, options, values), CUDA_ERROR_INVALID_PTX);
    EXPECT(std::strstr(log, "nonsense") && (size_t)values[1] == std::strlen(log));
}

static int attribute_of(CUfunction function, CUfunction_attribute attribute) {
    int value;
    OK(cuFuncGetAttribute(&value, attribute, function));
    return value;
}

static void attributes() {
    CUmodule module = load_module();
    CUfunction scale = function_of(module, "scale"), count = function_of(module, "count");
    EXPECT(attribute_of(scale, CU_FUNC_ATTRIBUTE_PTX_VERSION) == 70);
    EXPECT(attribute_of(scale, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) == 1024);
    EXPECT(attribute_of(count, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) == 64);
    size_t offset, size;
    OK(cuFuncGetParamInfo(scale, 2, &offset, &size));
    EXPECT(offset == 16 && size == 4);
    EXPECT_STATUS(cuFuncGetParamInfo(scale, 3, &offset, &size), CUDA_ERROR_INVALID_VALUE);

    int grid, block, resident;
    OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, count, nullptr, 0, 0));
    EXPECT(grid > 0 && block == 64);
    OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&resident, count, 65, 0));
    EXPECT(resident == 0);
}

static void launch_checks() {
    CUfunction count = function_of(load_module(), "count");
    auto launch = [&](unsigned grid_y, unsigned threads, unsigned shared) {
        return cuLaunchKernel(count, 1, grid_y, 1, threads, 1, 1, shared, nullptr, nullptr, nullptr);
    };
    EXPECT_STATUS(launch(0, 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(launch(65536, 1, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(launch(1, 65, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(launch(1, 1, 60000), CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetAttribute(count, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 60000));
    OK(launch(1, 1, 60000));
    EXPECT_STATUS(cuFuncSetAttribute(count, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1 << 20), CUDA_ERROR_INVALID_VALUE);
    EXPECT_STATUS(cuLaunchCooperativeKernel(count, 1 << 20, 1, 1, 64, 1, 1, 0, nullptr, nullptr), CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    OK(cuCtxSynchronize());
}

static void ways_to_launch() {
    CUfunction scale = function_of(load_module(), "scale");
    struct { unsigned char factor; CUdeviceptr values; unsigned addend; } packed = {3, filled(2), 1};
    size_t size = sizeof packed;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernel(scale, 1, 1, 1, words, 1, 1, 0, nullptr, nullptr, extra));
    EXPECT(read_words(packed.values) == all(7));
    EXPECT_STATUS(cuLaunchKernel(scale, 1, 1, 1, words, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE);

    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
    cooperative.value.cooperative = 1;
    CUlaunchConfig config = {2, 1, 1, words / 2, 1, 1, 0, CU_STREAM_PER_THREAD, &cooperative, 1};
    OK(cuLaunchKernelEx(&config, scale, nullptr, extra));
    EXPECT(read_words(packed.values) == all(22));
}

int main() {
    start();
    variables();
    libraries();
    linking();
    the_error_log();
    attributes();
    launch_checks();
    ways_to_launch();
}
