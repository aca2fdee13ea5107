// Order between streams, events, callbacks, and waits for values.

#include "driver.h"

static CUfunction scale;

static void the_legacy_stream_waits_for_blocking_streams_only() {
    CUdeviceptr values = filled(1);
    CUstream blocking = new_stream(), independent = new_stream(CU_STREAM_NON_BLOCKING);
    Gate gate(blocking);
    OK(launch_scale(scale, values, 2, 0, blocking));
    OK(launch_scale(scale, values, 1, 5, CU_STREAM_LEGACY));
    CUevent event = new_event();
    OK(cuEventRecord(event, CU_STREAM_LEGACY));
    EXPECT_STATUS(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuStreamQuery(independent));
    OK(cuStreamWaitEvent(independent, event, 0));
    OK(launch_scale(scale, values, 3, 0, independent));
    // Destroying neither waits nor loses the work.
    OK(cuStreamDestroy(blocking));
    OK(cuStreamDestroy(independent));
    OK(cuEventDestroy(event));
    gate.is_open = true;
    OK(cuCtxSynchronize());
    EXPECT(read_words(values) == all(21));
    EXPECT_STATUS(cuStreamDestroy(blocking), CUDA_ERROR_INVALID_HANDLE);
}

static void events() {
    CUevent timed = new_event(), untimed = new_event(CU_EVENT_DISABLE_TIMING);
    float milliseconds;
    OK(cuEventQuery(timed));
    OK(cuEventSynchronize(timed));
    EXPECT_STATUS(cuEventElapsedTime(&milliseconds, timed, timed), CUDA_ERROR_INVALID_HANDLE);
    OK(cuEventRecord(timed, nullptr));
    OK(cuEventRecord(untimed, nullptr));
    OK(cuEventSynchronize(untimed));
    EXPECT_STATUS(cuEventElapsedTime(&milliseconds, timed, untimed), CUDA_ERROR_INVALID_HANDLE);
    EXPECT_STATUS(cuEventRecord((CUevent)new_stream(), nullptr), CUDA_ERROR_INVALID_HANDLE);
}

static void callbacks() {
    static CUstream stream = new_stream();
    unsigned *pinned;
    OK(cuMemAllocHost((void **)&pinned, bytes));
    OK(cuMemsetD32Async((CUdeviceptr)pinned, 4, words, stream));
    OK(cuStreamAddCallback(stream, [](CUstream own, CUresult state, void *first) {
        EXPECT(own == stream && state == CUDA_SUCCESS);
        *(unsigned *)first += 1;
    }, pinned, 0));
    OK(launch_scale(scale, (CUdeviceptr)pinned, 10, 0, stream));
    OK(cuStreamSynchronize(stream));
    EXPECT(pinned[0] == 50 && pinned[1] == 40);
}

static void values() {
    CUdeviceptr flag = filled(0), values = filled(1);
    CUstream waiting = new_stream(CU_STREAM_NON_BLOCKING), writing;
    int least, greatest, priority;
    OK(cuCtxGetStreamPriorityRange(&least, &greatest));
    OK(cuStreamCreateWithPriority(&writing, CU_STREAM_NON_BLOCKING, -100));
    OK(cuStreamGetPriority(writing, &priority));
    EXPECT(priority == greatest && least == 0);

    OK(cuStreamWaitValue64(waiting, flag, 1ull << 40, CU_STREAM_WAIT_VALUE_EQ));
    OK(launch_scale(scale, values, 2, 0, waiting));
    EXPECT_STATUS(cuStreamQuery(waiting), CUDA_ERROR_NOT_READY);
    OK(launch_scale(scale, values, 1, 2, writing));
    OK(cuStreamWriteValue32(writing, flag + 4, 1 << 8, 0));
    OK(cuStreamSynchronize(waiting));
    EXPECT(read_words(values) == all(6));
}

// Each would deadlock if it made the host, or another stream, wait for the stream that is held up.
static void what_must_not_wait() {
    CUdeviceptr managed, values = filled(0), flags = filled(0);
    OK(cuMemAllocManaged(&managed, 2 * bytes, CU_MEM_ATTACH_GLOBAL));
    CUstream stream = new_stream();
    Words source = all(3);
    Gate gate(stream);
    OK(cuMemcpyHtoDAsync(values, source.data(), bytes, stream));
    source.assign(words, 99);
    OK(cuMemcpyAsync(managed, values, bytes, stream));
    OK(cuMemcpyAsync(managed + bytes, managed, bytes, stream));
    gate.is_open = true;
    EXPECT(read_words(managed + bytes) == all(3));

    std::vector<CUstream> chain;
    for (int i = 0; i < 6; i++) chain.push_back(new_stream(CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < 6; i++) {
        if (i < 5) OK(cuStreamWaitValue32(chain[i], flags + 4 * (i + 1), 1, CU_STREAM_WAIT_VALUE_EQ));
        OK(cuStreamWriteValue32(chain[i], flags + 4 * i, 1, 0));
    }
    OK(cuStreamSynchronize(chain[0]));
    for (CUstream link : chain) OK(cuStreamDestroy(link));
    OK(cuStreamDestroy(stream));
}

int main() {
    start();
    scale = function_of(load_module(), "scale");
    what_must_not_wait();
    the_legacy_stream_waits_for_blocking_streams_only();
    events();
    callbacks();
    values();
}
