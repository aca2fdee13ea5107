// first_launch IMAGE KERNEL [HIP]: loads an image and launches one kernel, through the driver API or else through HIP.
// Prints the seconds that this took, those of the load alone, and the peak memory in bytes.

#include "direct_hip.h"

// `getrusage` would report the parent's peak if that is higher.
static long peak_bytes() {
    std::ifstream status("/proc/self/status");
    long kilobytes = 0;
    for (std::string word; status >> word;)
        if (word == "VmHWM:") status >> kilobytes;
    return kilobytes * 1024;
}

int main(int count, char **arguments) {
    start();
    std::string image = read_file(arguments[1]);
    const char *kernel = arguments[2];
    // The stream is never released, so the kernel never reads these.
    static char zeroes[1 << 16];
    std::vector<void *> parameters(4096, zeroes);
    Hold hold;
    double start_time, load_time;
    if (count > 3) {
        DirectHip hip(arguments[3]);
        void *stream, *module, *function;
        OK(hip.create_stream(&stream));
        OK(hip.call_host(stream, Hold::run, &hold));
        hold.await();
        start_time = seconds(CLOCK_MONOTONIC);
        OK(hip.load(&module, image.data()));
        load_time = seconds(CLOCK_MONOTONIC);
        OK(hip.get_function(&function, module, kernel));
        OK(hip.launch(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr));
    } else {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        OK(cuLaunchHostFunc(stream, Hold::run, &hold));
        hold.await();
        start_time = seconds(CLOCK_MONOTONIC);
        CUmodule module;
        OK(cuModuleLoadData(&module, image.data()));
        load_time = seconds(CLOCK_MONOTONIC);
        OK(cuLaunchKernel(function_of(module, kernel), 1, 1, 1, 1, 1, 1, 0, stream, parameters.data(), nullptr));
    }
    double time = seconds(CLOCK_MONOTONIC) - start_time;
    std::printf("%f %f %ld\n", time, load_time - start_time, peak_bytes());
    std::fflush(stdout);
    std::_Exit(0);
}
