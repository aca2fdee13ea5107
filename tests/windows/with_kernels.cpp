// A program with the fatbin FATBIN where nvcc puts one on Windows. It imports cuBLAS, for which a decoy stands in.

asm(".section .nv_fatb, \"dr\"\n.incbin \"" FATBIN "\"\n.text");

extern "C" __declspec(dllimport) int cuDriverGetVersion(int *);

int wmain(int count, wchar_t **) { return cuDriverGetVersion(&count); }
