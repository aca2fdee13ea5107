// What `dlsym` answers in a process that has loaded nothing of CUDA's. The arguments are two copies of NVRTC.

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <string>

#include "check.h"

template <class... Arguments> int call(void *library, const char *name, Arguments... arguments) {
    auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    EXPECT(function != nullptr);
    return function(arguments...);
}

int main(int, char **paths) {
    // Programs take this to mean that they must load the library.
    for (const char *name : {"nvrtcGetCUBIN", "nvJitLinkCreate", "__nvJitLinkCreate_12_4"})
        EXPECT(dlsym(RTLD_DEFAULT, name) == nullptr && dlerror() != nullptr);
    // The next library after this program is the shim. After the shim there would be no `cuInit`.
    EXPECT(dlsym(RTLD_NEXT, "cuInit") != nullptr);
    auto is_hip = [](dl_phdr_info *library, size_t, void *) { return int(std::strstr(library->dlpi_name, "amdhip") != nullptr); };
    EXPECT(dl_iterate_phdr(is_hip, nullptr) == 0);

    void *libraries[] = {dlopen(paths[1], RTLD_NOW), dlopen(paths[2], RTLD_NOW)};
    for (void *nvrtc : libraries) {
        void *program;
        size_t size;
        int major, minor;
        const char *arch = "-arch=sm_80";
        EXPECT(nvrtc != nullptr);
        OK(call(nvrtc, "nvrtcVersion", &major, &minor));
        OK(call(nvrtc, "nvrtcCreateProgram", &program, "__global__ void idle() {}", "idle.cu", 0, nullptr, nullptr));
        OK(call(nvrtc, "nvrtcCompileProgram", program, 1, &arch));
        OK(call(nvrtc, "nvrtcGetCUBINSize", program, &size));
        std::string image(size, 0);
        OK(call(nvrtc, "nvrtcGetCUBIN", program, image.data()));
        EXPECT(image.find("release " + std::to_string(major)) != image.npos && image.find(".entry") != image.npos);
    }
}
