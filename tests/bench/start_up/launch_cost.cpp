// launch_cost PTX CODE_OBJECT HIP ROUNDS: launches the kernel `saxpy` into a stream that is held up, in each of
// several ways by turns. Prints for each way the calling thread's CPU seconds and heap allocations for one launch.

#include <algorithm>
#include <climits>
#include <functional>

#include "direct_hip.h"

static thread_local long allocations = 0;

extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t size) noexcept { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) noexcept { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) noexcept { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **block, size_t alignment, size_t size) noexcept {
    return allocations++, (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}
}

// Fewer than fill HIP's queue or its room for arguments.
constexpr int batch = 500;

struct Way {
    const char *name;
    std::function<void(Hold &)> hold;
    std::function<int()> launch, wait;
    // Noise only adds time, and would hide a fixed cost in a larger total.
    double fastest = 1e9;
    long fewest_allocations = LONG_MAX;

    void measure() {
        Hold held;
        hold(held);
        held.await();
        // The first work after a host function sets up HIP's dependency on it.
        OK(launch());
        long before = allocations;
        double start_time = seconds(CLOCK_THREAD_CPUTIME_ID);
        for (int index = 0; index < batch; index++) OK(launch());
        double time = seconds(CLOCK_THREAD_CPUTIME_ID) - start_time;
        fewest_allocations = std::min(fewest_allocations, allocations - before);
        fastest = std::min(fastest, time);
        held.is_released = true;
        OK(wait());
    }
};

int main(int, char **arguments) {
    start();
    std::string ptx = read_file(arguments[1]), code_object = read_file(arguments[2]);
    CUmodule module;
    CUlibrary library;
    CUkernel kernel;
    OK(cuModuleLoadData(&module, ptx.c_str()));
    OK(cuLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "saxpy"));
    CUfunction function = function_of(module, "saxpy");
    CUstream stream = new_stream();

    DirectHip hip(arguments[3]);
    void *hip_module, *hip_function, *hip_stream;
    OK(hip.load(&hip_module, code_object.data()));
    OK(hip.get_function(&hip_function, hip_module, "saxpy"));
    OK(hip.create_stream(&hip_stream));

    static long zeroes[64];
    void *parameters[] = {zeroes, zeroes, zeroes, zeroes};
    auto direct = [&](const char *name, void *stream) {
        return Way{name, [&, stream](Hold &hold) { OK(hip.call_host(stream, Hold::run, &hold)); },
                   [&, stream] { return hip.launch(hip_function, 1, 1, 1, 32, 1, 1, 0, stream, parameters, nullptr); },
                   [&, stream] { return hip.wait(stream); }};
    };
    auto shimmed = [&](const char *name, CUfunction function, CUstream stream) {
        return Way{name, [=](Hold &hold) { OK(cuLaunchHostFunc(stream, Hold::run, &hold)); },
                   [&, function, stream] { return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, parameters, nullptr); },
                   [=] { return cuStreamSynchronize(stream); }};
    };
    // More shapes than the shim keeps ready.
    Way first = shimmed("first stream", function, stream);
    first.launch = [&, shape = 0u]() mutable { return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, shape++ % 32768, stream, parameters, nullptr); };
    Way ways[] = {
        direct("hip stream", hip_stream),  shimmed("function stream", function, stream),   shimmed("kernel stream", (CUfunction)kernel, stream),
        direct("hip default", nullptr), shimmed("function default", function, nullptr), shimmed("kernel default", (CUfunction)kernel, nullptr),
        first,
    };
    // In a fixed order, the same way would always meet the same state of HIP's heap and rings.
    std::vector<Way *> order;
    for (Way &way : ways) order.push_back(&way);
    std::mt19937 random(1);
    for (int round = std::atoi(arguments[4]); round > 0; round--) {
        std::shuffle(order.begin(), order.end(), random);
        for (Way *way : order) way->measure();
    }
    for (Way &way : ways) {
        std::printf("%s %g %g\n", way.name, way.fastest / batch, double(way.fewest_allocations) / batch);
    }
}
