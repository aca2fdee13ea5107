// Stands in front of the real HIP, which it is linked with. Cooperative launches hang, registering memory crashes,
// and the GPU is of the architecture HIP_DOUBLE_ARCH if that is set.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

extern "C" int hipModuleLaunchCooperativeKernel() {
    for (;;) pause();
}

extern "C" int hipHostRegister() { std::abort(); }

extern "C" int hipGetDevicePropertiesR0600(char *properties, int device) {
    auto real = (decltype(&hipGetDevicePropertiesR0600))dlsym(dlopen(REAL_HIP, RTLD_NOW), "hipGetDevicePropertiesR0600");
    const int status = real(properties, device);
    const char *arch = std::getenv("HIP_DOUBLE_ARCH");
    // The architecture's name is the first to start like this after the device's own name.
    if (arch && status == 0) std::strcpy((char *)memmem(properties + 256, 1200, "gfx", 3), arch);
    return status;
}
