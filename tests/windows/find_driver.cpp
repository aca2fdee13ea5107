// Finds nvcuda.dll in each way that programs do, and prints the version of the one that it got.
// Built with IMPORTED, it has the DLL among its static imports instead.

#include <windows.h>

#include <cstdio>
#include <cwchar>

using GetVersionOfDriver = int (*)(int *);
extern "C" __declspec(dllimport) int cuDriverGetVersion(int *);

static GetVersionOfDriver find(const wchar_t *way) {
#ifdef IMPORTED
    return cuDriverGetVersion;
#else
    wchar_t path[MAX_PATH];
    GetSystemDirectoryW(path, MAX_PATH);
    HMODULE driver = nullptr;
    if (!wcscmp(way, L"name")) driver = LoadLibraryA("nvcuda.dll");
    if (!wcscmp(way, L"bare-name")) driver = LoadLibraryW(L"NVCUDA");
    if (!wcscmp(way, L"system-search")) driver = LoadLibraryExW(L"nvcuda.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!wcscmp(way, L"system-path")) driver = LoadLibraryW(wcscat(path, L"\\NvCuda.DLL"));
    return driver ? (GetVersionOfDriver)GetProcAddress(driver, "cuDriverGetVersion") : nullptr;
#endif
}

int wmain(int, wchar_t **words) {
    int version;
    GetVersionOfDriver get_version = find(words[1]);
    if (!get_version || get_version(&version)) return 1;
    std::printf("%d\n", version);
    return 0;
}
