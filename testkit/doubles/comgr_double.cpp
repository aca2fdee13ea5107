// Stands in front of the real comgr, which it is linked with, and misbehaves on a kernel whose name says so.

#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

template <class Function> Function *real(Function *, const char *name) {
    return (Function *)dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), name);
}

// The kernel that is being compiled crashes the compiler unless this option is given.
static const char *saving_option;

// COMGR_DOUBLE_PASSES names a file that gains a byte for each list of passes. If it cannot, the list is refused.
extern "C" int amd_comgr_action_info_set_option_list(uint64_t info, const char **options, size_t count) {
    auto saves = [](const char *option) { return std::strcmp(option, saving_option) == 0; };
    if (saving_option && std::none_of(options, options + count, saves)) std::abort();
    saving_option = nullptr;
    const char *record = std::getenv("COMGR_DOUBLE_PASSES");
    for (size_t i = 0; record && i < count; i++) {
        if (std::strstr(options[i], "newpm-passes=") && !(std::ofstream(record, std::ios::app) << '.')) return 1;
    }
    return real(amd_comgr_action_info_set_option_list, __func__)(info, options, count);
}

extern "C" int amd_comgr_set_data(uint64_t data, size_t size, const char *bytes) {
    auto defines = [&](const std::string &kernel) {
        bool is_there = memmem(bytes, size, ("@" + kernel + "(").c_str(), kernel.size() + 2);
        if (is_there) std::fprintf(stderr, "LLVM ERROR: the double %s\n", kernel.c_str());
        return is_there;
    };
    if (defines("crashes")) std::abort();
    if (defines("stumbles")) saving_option = "-amdgpu-spill-sgpr-to-vgpr=0";
    if (defines("stumbles_twice")) saving_option = "-O0";
    if (defines("is_killed")) raise(SIGKILL);
    if (defines("chatters")) {
        for (int i = 0; i < 100000; i++) std::fputs("a warning\n", stderr);
        std::fputs("its last words\n", stderr);
        std::exit(1);
    }
    if (defines("hoards")) {
        // The pages are never touched, so without a limit this costs nothing and the kernel compiles.
        for (int i = 0; i < 32; i++) new char[64 << 20];
    }
    if (defines("dawdles")) sleep(3);
    if (defines("hangs")) {
        // Tells the test, and names the supervisor.
        if (const char *sign = std::getenv("COMGR_DOUBLE_SIGN")) (void)!symlink(std::to_string(getppid()).c_str(), sign);
        for (;;) pause();
    }
    return real(amd_comgr_set_data, __func__)(data, size, bytes);
}
