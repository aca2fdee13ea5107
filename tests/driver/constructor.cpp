// A library whose constructor uses the driver, while `dlopen` holds the loader's lock.

#include "driver.h"

__attribute__((constructor)) static void run_a_kernel() {
    start();
    // A large module is hashed on a second thread.
    CUmodule module;
    OK(cuModuleLoadData(&module, (kernels_ptx + std::string(8 << 20, '\n')).c_str()));
    CUdeviceptr values = filled(2);
    OK(launch_scale(function_of(module, "scale"), values, 3, 1));
    EXPECT(read_words(values) == all(7));
    OK(cuLaunchHostFunc(nullptr, [](void *) { std::puts("the kernel ran"); }, nullptr));
    OK(cuCtxSynchronize());
}
