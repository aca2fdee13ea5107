// bcryptprimitives.dll, as far as Rust's standard library uses it.

#include <windows.h>

extern "C" BOOLEAN NTAPI SystemFunction036(void *bytes, ULONG count);

extern "C" __declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) {
    return SystemFunction036(bytes, count);
}
