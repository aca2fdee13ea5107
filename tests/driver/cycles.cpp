// Creates and destroys every kind of object over and over, and checks that the process does not grow.
// Takes the number of cycles.

#include <dirent.h>
#include <malloc.h>

#include <fstream>

#include "driver.h"

static void one_cycle(unsigned number) {
    CUcontext context;
    OK(cuCtxCreate(&context, 0, 0));
    CUmodule module = load_module();
    CUstream stream = new_stream(number % 2);
    CUevent event = new_event();
    CUdeviceptr values, pooled;
    unsigned *results;
    OK(cuMemAlloc(&values, bytes));
    OK(cuMemAllocAsync(&pooled, bytes, stream));
    OK(cuMemAllocHost((void **)&results, bytes));

    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch_scale(function_of(module, "scale"), values, 0, number, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuGraphLaunch(executable, stream));
    OK(launch_scale(function_of(module, "scale"), values, 3, 1, stream));
    OK(cuMemcpyDtoHAsync(results, values, bytes, stream));
    OK(cuMemFreeAsync(pooled, stream));
    OK(cuEventRecord(event, stream));
    OK(cuEventSynchronize(event));
    EXPECT(Words(results, results + words) == all(3 * number + 1));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));

    // The context must free whatever is left.
    if (number % 4 < 2) {
        OK(cuMemFreeHost(results));
        OK(cuMemFree(values));
        OK(cuEventDestroy(event));
        OK(cuStreamDestroy(stream));
        OK(cuModuleUnload(module));
    }
    OK(cuCtxDestroy(context));
}

static long entries_in(const char *folder) {
    long count = 0;
    DIR *listing = opendir(folder);
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

struct Size {
    long heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
    long files = entries_in("/proc/self/fd"), threads = entries_in("/proc/self/task"), resident_pages;
    size_t free_device_bytes, total_device_bytes;

    Size() {
        std::ifstream("/proc/self/statm") >> resident_pages >> resident_pages;
        OK(cuMemGetInfo(&free_device_bytes, &total_device_bytes));
    }
};

int main(int count, char **arguments) {
    unsigned cycles = count > 1 ? std::atoi(arguments[1]) : 1000;
    start();
    // HIP fills its pools of signals and its rings first.
    for (unsigned number = 0; number < 500; number++) one_cycle(number);
    Size before;
    for (unsigned number = 0; number < cycles; number++) one_cycle(number);
    Size after;
    long heap = after.heap_bytes - before.heap_bytes, resident = (after.resident_pages - before.resident_pages) * 4096;
    std::printf("%u cycles: the heap grew by %ld bytes, and resident memory by %ld\n", cycles, heap, resident);
    EXPECT(heap < 32 << 10 && resident < 8 << 20);
    EXPECT(after.files <= before.files && after.threads <= before.threads);
    EXPECT(after.free_device_bytes >= before.free_device_bytes);
}
