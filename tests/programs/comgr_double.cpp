// Stands in front of the real comgr 2, which it is linked with. COMGR_DOUBLE says what it does to each action:
// "renumber" takes version 3's numbers while it still reports version 2; "crash" and "hang" do that.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" int amd_comgr_do_action(int action, uint64_t info, uint64_t inputs, uint64_t outputs) {
    std::string mode = std::getenv("COMGR_DOUBLE");
    if (mode == "crash") {
        std::fputs("LLVM ERROR: the double gives up\n", stderr);
        std::abort();
    }
    while (mode == "hang") pause();
    // Version 3 dropped two actions before code generation.
    auto real = (decltype(&amd_comgr_do_action))dlsym(dlopen(REAL_COMGR, RTLD_NOW), "amd_comgr_do_action");
    return action == 4 || action == 5 || action == 7 ? real(action + 2, info, inputs, outputs) : 1;
}
