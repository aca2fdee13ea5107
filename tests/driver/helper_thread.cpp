// The first call is made on a thread that then ends. The main thread uses the driver afterwards, and exits normally.

#include "driver.h"

int main() {
    std::thread([] { start(); }).join();
    start();
    CUdeviceptr values = filled(2);
    OK(launch_scale(function_of(load_module(), "scale"), values, 3, 1));
    EXPECT(read_words(values) == all(7));
    OK(cuMemFree(values));
}
