// Prints each device's PCI address and compute capability, or the error of cuInit. It changes folder first.

#include <unistd.h>

#include "driver.h"

int main() {
    EXPECT(chdir("/") == 0);
    if (CUresult error = cuInit(0)) return std::printf("error %d\n", error), 0;
    int count, major, minor;
    OK(cuDeviceGetCount(&count));
    for (CUdevice device = 0, found; device < count; device++) {
        char address[16];
        OK(cuDeviceGetPCIBusId(address, sizeof address, device));
        OK(cuDeviceGetByPCIBusId(&found, address));
        EXPECT(found == device);
        OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
        OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
        std::printf("%s %d.%d\n", address, major, minor);
    }
}
