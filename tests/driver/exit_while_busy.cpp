// The program exits while other threads are inside the driver. They get an error, and the exit code stands.

#include <unistd.h>

#include "driver.h"

int main() {
    static std::atomic<int> rounds;
    for (int thread = 0; thread < 8; thread++) {
        std::thread([] {
            start();
            CUfunction scale = function_of(load_module(), "scale");
            CUdeviceptr values;
            CUstream stream;
            CUresult result;
            while (!(result = cuStreamCreate(&stream, 0)) && !(result = cuMemAlloc(&values, bytes)) &&
                   !(result = launch_scale(scale, values, 1, 1, stream)) && !(result = cuStreamDestroy(stream)) &&
                   !(result = cuMemFree(values)))
                rounds++;
            if (result != CUDA_ERROR_DEINITIALIZED) _exit(result);
        }).detach();
    }
    while (rounds < 200) std::this_thread::yield();
    return 42;
}
