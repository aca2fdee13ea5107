// A program with an LLVM of its own, in the library that the first argument names. The second says whether that is
// opened `before` or `after` the driver starts. Built with -DLIBRARY, this file is that library.

#include <cstdlib>

#ifdef LIBRARY
extern "C" int is_the_programs_own() { return 1; }
extern "C" void LLVMContextCreate() { std::abort(); }

namespace llvm {
struct raw_ostream {
    void write(const char *, unsigned long);
};
void raw_ostream::write(const char *, unsigned long) { std::abort(); }
}
#else
#include <dlfcn.h>

#include "driver.h"

int main(int, char **arguments) {
    if (arguments[2] == std::string("after")) start();
    void *own = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    EXPECT(own && dlsym(own, "is_the_programs_own"));
    start();
    CUdeviceptr values = filled(2);
    OK(launch_scale(function_of(load_module(), "scale"), values, 3, 1));
    EXPECT(read_words(values) == all(7));
}
#endif
