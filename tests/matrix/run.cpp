// `run MODULE MEMORY [THREADS BYTES]...` launches kernels k0, k1 and so on as one block each. A kernel's argument is the
// address of its own part of the file MEMORY, which it changes.

#include <fstream>
#include <iterator>
#include <string>

#include "driver.h"

int main(int argc, char **argv) {
    CUmodule module;
    CUdeviceptr memory;
    start();
    OK(cuModuleLoad(&module, argv[1]));
    std::ifstream file(argv[2], std::ios::binary);
    std::string bytes(std::istreambuf_iterator<char>(file), {});
    OK(cuMemAlloc(&memory, bytes.size()));
    OK(cuMemcpyHtoD(memory, bytes.data(), bytes.size()));

    CUdeviceptr part = memory;
    for (int index = 0; 4 + 2 * index < argc; index++) {
        CUfunction kernel;
        void *arguments[] = {&part};
        std::printf("k%d\n", index);
        OK(cuModuleGetFunction(&kernel, module, ("k" + std::to_string(index)).c_str()));
        OK(cuLaunchKernel(kernel, 1, 1, 1, std::stoul(argv[3 + 2 * index]), 1, 1, 0, nullptr, arguments, nullptr));
        OK(cuCtxSynchronize());
        part += std::stoul(argv[4 + 2 * index]);
    }
    OK(cuMemcpyDtoH(bytes.data(), memory, bytes.size()));
    std::ofstream(argv[2], std::ios::binary) << bytes;
}
