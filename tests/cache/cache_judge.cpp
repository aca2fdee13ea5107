// For each line of input, a PTX file and a factor: loads the file, runs its kernel `triple`, checks that it multiplied
// by that factor, and prints a line. One process serves many rounds, since starting HIP takes longer than a round.

#include <cuda.h>

#include <iomanip>
#include <iostream>

#include "check.h"

int main() {
    CUcontext context;
    CUdeviceptr buffer;
    unsigned results[64], factor;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, 0, 0));
    OK(cuMemAlloc(&buffer, sizeof results));
    std::string path;
    for (unsigned addend = 0; std::cin >> std::quoted(path) >> factor; addend++) {
        CUmodule module;
        CUfunction kernel;
        void *arguments[] = {&buffer, &addend};
        OK(cuModuleLoad(&module, path.c_str()));
        OK(cuModuleGetFunction(&kernel, module, "triple"));
        OK(cuLaunchKernel(kernel, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
        OK(cuMemcpyDtoH(results, buffer, sizeof results));
        for (unsigned i = 0; i < 64; i++) EXPECT(results[i] == factor * i + addend);
        OK(cuModuleUnload(module));
        std::cout << "right" << std::endl;
    }
}
