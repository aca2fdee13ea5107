// Threads load, launch, allocate and free at random, in the shared context and in their own, and check every result.
// Each does 20 rounds, and goes on for as many seconds as the argument says.

#include "driver.h"

static void one_round(std::mt19937 &random) {
    CUcontext own = nullptr;
    if (random() % 4 == 0) OK(cuCtxCreate(&own, 0, 0));
    CUmodule module = load_module();
    CUstream stream = random() % 2 ? new_stream(random() % 2) : CU_STREAM_PER_THREAD;
    CUdeviceptr values;
    bool is_pooled = random() % 2;
    OK(is_pooled ? cuMemAllocAsync(&values, bytes, stream) : cuMemAlloc(&values, bytes));

    unsigned expected = random();
    OK(cuMemsetD32Async(values, expected, words, stream));
    for (unsigned launches = 1 + random() % 4; launches > 0; launches--) {
        unsigned char factor = random();
        OK(launch_scale(function_of(module, "scale"), values, factor, launches, stream));
        expected = expected * factor + launches;
    }
    Words results(words);
    OK(cuMemcpyDtoHAsync(results.data(), values, bytes, stream));
    OK(cuStreamSynchronize(stream));
    EXPECT(results == all(expected));

    OK(is_pooled ? cuMemFreeAsync(values, stream) : cuMemFree(values));
    if (stream != CU_STREAM_PER_THREAD) OK(cuStreamDestroy(stream));
    OK(own ? cuCtxDestroy(own) : cuModuleUnload(module));
}

int main(int count, char **arguments) {
    auto end = std::chrono::steady_clock::now() + std::chrono::seconds(count > 1 ? std::atoi(arguments[1]) : 0);
    static std::atomic<long> rounds{0};
    std::vector<std::thread> threads;
    for (unsigned seed = 0; seed < 32; seed++) {
        threads.emplace_back([=] {
            start();
            std::mt19937 random(seed);
            for (int round = 0; round < 20 || std::chrono::steady_clock::now() < end; round++, rounds++) one_round(random);
        });
    }
    for (auto &thread : threads) thread.join();
    std::printf("%ld rounds gave the right results\n", rounds.load());
}
