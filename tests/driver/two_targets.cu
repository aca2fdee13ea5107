// The kernel's PTX for sm_80 is refused, and that for sm_70 is not. The host chooses its launch by the capability.

#include "check.h"

__global__ void report(int *target) {
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .f32 texel; tex.2dms.v4.f32.s32 {texel, texel, texel, texel}, [%0, {%1, %1, %1, %1}]; }" ::"l"(target), "r"(0));
    *target = 80;
#else
    *target = 70;
#endif
}

int main() {
    int *target = managed<int>(1);
    report<<<1, 1>>>(target);
    FINISH();
    std::printf("sm_%d\n", *target);
}
