// `get_functions MODULE KERNEL...` gets each kernel as a program does before it launches one, which compiles it.

#include <cuda.h>

#include "../../programs/check.h"

int main(int count, char **words) {
    CUcontext context;
    CUmodule module;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoad(&module, words[1]));
    for (int i = 2; i < count; i++) {
        CUfunction kernel;
        int registers;
        OK(cuModuleGetFunction(&kernel, module, words[i]));
        OK(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
        EXPECT(registers > 0);
    }
}
