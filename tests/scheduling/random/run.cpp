// `run MODULE CASES` runs kernels of a module. A line of CASES has a kernel's name, its block, and the words that its
// memory must start with afterwards. The program prints the kernels that differ or hang.

#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>

#include "driver.h"

constexpr size_t MEMORY_BYTES = 1 << 14;
constexpr int PATIENCE_SECONDS = 20;

static std::string running;

static void give_up(int) {
    std::printf("%s hangs\n", running.c_str());
    fail();
}

int main(int, char **words) {
    CUmodule module;
    CUdeviceptr memory;
    start();
    OK(cuModuleLoad(&module, words[1]));
    OK(cuMemAlloc(&memory, MEMORY_BYTES));
    std::signal(SIGALRM, give_up);

    std::ifstream cases(words[2]);
    for (std::string line; std::getline(cases, line);) {
        std::istringstream fields(line);
        unsigned x, y, z;
        fields >> running >> x >> y >> z;
        std::vector<unsigned> expected(std::istream_iterator<unsigned>(fields), {}), found(MEMORY_BYTES / 4);

        CUfunction kernel;
        void *arguments[] = {&memory};
        OK(cuModuleGetFunction(&kernel, module, running.c_str()));
        OK(cuMemcpyHtoD(memory, found.data(), MEMORY_BYTES));
        OK(cuLaunchKernel(kernel, 1, 1, 1, x, y, z, 0, nullptr, arguments, nullptr));
        alarm(PATIENCE_SECONDS);
        found.resize(expected.size());
        OK(cuMemcpyDtoH(found.data(), memory, 4 * found.size()));
        alarm(0);
        if (found != expected) std::printf("%s differs\n", running.c_str());
        CHECK(found == expected, true);
    }
    return verdict();
}
