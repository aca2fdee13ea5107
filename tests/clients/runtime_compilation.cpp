// A program that is linked with NVRTC and nvJitLink, asks them for cubins, and runs those.

#include <cuda.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <fstream>
#include <string>

#include "check.h"

const char *WHOLE = R"(extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 3 * threadIdx.x; })";
const char *CALLER = R"(__device__ int triple(int);
    extern "C" __global__ void fill(int *out) { out[threadIdx.x] = triple(threadIdx.x); })";
const char *CALLEE = "__device__ int triple(int x) { return 3 * x; }";

struct Input {
    nvJitLinkInputType type;
    std::string bytes;
};

Input compile(const char *source, nvJitLinkInputType type, std::vector<const char *> options) {
    auto get_size = type == NVJITLINK_INPUT_LTOIR ? nvrtcGetLTOIRSize : nvrtcGetCUBINSize;
    auto get = type == NVJITLINK_INPUT_LTOIR ? nvrtcGetLTOIR : nvrtcGetCUBIN;
    nvrtcProgram program;
    size_t size;
    OK(nvrtcCreateProgram(&program, source, "source.cu", 0, nullptr, nullptr));
    OK(nvrtcCompileProgram(program, options.size(), options.data()));
    OK(get_size(program, &size));
    std::string bytes(size, 0);
    if (size > 0) OK(get(program, bytes.data()));
    OK(nvrtcDestroyProgram(&program));
    return {type, bytes};
}

// Empty if the link fails. The last input comes from a file.
std::string link(std::vector<Input> inputs, std::vector<const char *> options) {
    nvJitLinkHandle linker;
    OK(nvJitLinkCreate(&linker, options.size(), options.data()));
    for (size_t i = 0; i + 1 < inputs.size(); i++)
        OK(nvJitLinkAddData(linker, inputs[i].type, inputs[i].bytes.data(), inputs[i].bytes.size(), nullptr));
    std::ofstream("input", std::ios::binary) << inputs.back().bytes;
    OK(nvJitLinkAddFile(linker, inputs.back().type, "input"));
    size_t size = 0;
    if (nvJitLinkComplete(linker) == NVJITLINK_SUCCESS) OK(nvJitLinkGetLinkedCubinSize(linker, &size));
    std::string image(size, 0);
    if (size > 0) OK(nvJitLinkGetLinkedCubin(linker, image.data()));
    OK(nvJitLinkDestroy(&linker));
    EXPECT(linker == nullptr);
    return image;
}

void run(const char *title, const std::string &image) {
    std::puts(title);
    CUmodule module;
    CUfunction fill;
    CUdeviceptr out;
    void *arguments[] = {&out};
    int found[40] = {};
    OK(cuModuleLoadData(&module, image.data()));
    OK(cuModuleGetFunction(&fill, module, "fill"));
    OK(cuMemAlloc(&out, sizeof found));
    OK(cuLaunchKernel(fill, 1, 1, 1, 40, 1, 1, 0, nullptr, arguments, nullptr));
    OK(cuMemcpyDtoH(found, out, sizeof found));
    for (int i = 0; i < 40; i++) EXPECT(found[i] == 3 * i);
}

int main() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    int major, minor;
    OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    std::string option = "-arch=sm_" + std::to_string(10 * major + minor);
    const char *arch = option.c_str();
    auto cubin = [&](const char *source) { return compile(source, NVJITLINK_INPUT_CUBIN, {arch, "-rdc=true"}); };
    auto lto = [&](const char *source) { return compile(source, NVJITLINK_INPUT_LTOIR, {arch, "-dlto"}); };

    run("NVRTC alone", compile(WHOLE, NVJITLINK_INPUT_CUBIN, {arch}).bytes);
    run("two cubins", link({cubin(CALLER), cubin(CALLEE)}, {arch}));
    run("all LTO-IR", link({lto(CALLER), lto(CALLEE)}, {arch, "-lto"}));
    run("LTO-IR calls a cubin", link({lto(CALLER), cubin(CALLEE)}, {arch, "-lto"}));
    run("a cubin calls LTO-IR", link({cubin(CALLER), lto(CALLEE)}, {arch, "-lto"}));
    EXPECT(link({cubin(CALLER)}, {arch}).empty());
    EXPECT(compile(WHOLE, NVJITLINK_INPUT_CUBIN, {"-arch=compute_75"}).bytes.empty());
}
