// Advice and prefetches reach HIP. This stands between HIP and HSA, plays a machine that can migrate pages, and notes
// what is asked of it.

#include <dlfcn.h>

#include "driver.h"

struct Request {
    CUdeviceptr address;
    size_t size;
    uint64_t what;
};
static std::vector<Request> prefetches, settings;

template <class Function> static Function *real(Function *, const char *name) {
    return (Function *)dlsym(dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

extern "C" {
int hsa_system_get_info(int attribute, void *value) {
    const int svm_supported = 0x201;
    return attribute == svm_supported ? *(bool *)value = true, 0 : real(hsa_system_get_info, __func__)(attribute, value);
}

int hsa_amd_svm_attributes_set(CUdeviceptr address, size_t size, const uint64_t *pairs, size_t) {
    settings.push_back({address, size, pairs[0]});
    return 0;
}

int hsa_amd_svm_prefetch_async(CUdeviceptr address, size_t size, uint64_t agent, unsigned, const void *, uint64_t signal) {
    prefetches.push_back({address, size, agent});
    real((void (*)(uint64_t, int64_t))nullptr, "hsa_signal_subtract_relaxed")(signal, 1);
    return 0;
}
}

int main() {
    start();
    CUdeviceptr memory;
    CUstream stream = new_stream();
    OK(cuMemAllocManaged(&memory, 1 << 20, CU_MEM_ATTACH_GLOBAL));
    const uint64_t preferred_location = 4;
    OK(cuMemAdvise(memory + 4096, 8192, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, 0));
    EXPECT(!settings.empty() && settings.back().address == memory + 4096 && settings.back().what == preferred_location);

    Gate gate(stream);
    OK(cuMemPrefetchAsync(memory, 1 << 20, 0, stream));
    EXPECT(prefetches.size() == 1 && prefetches[0].address == memory && prefetches[0].size == 1 << 20);
    // The pages stay while the stream's earlier work may want them.
    OK(cuMemPrefetchAsync(memory, 4096, CU_DEVICE_CPU, stream));
    EXPECT(prefetches.size() == 1);
    gate.is_open = true;
    OK(cuStreamSynchronize(stream));
    EXPECT(prefetches.size() == 2 && prefetches[1].size == 4096 && prefetches[1].what != prefetches[0].what);
}
