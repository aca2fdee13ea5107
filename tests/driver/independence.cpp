// Work that has ended counts as ended, and work that goes on holds up only what NVIDIA's reference orders after it.

#include <sys/mman.h>

#include "driver.h"
#include "spinner.h"

constexpr size_t MiB = 1 << 20;
static CUcontext primary;
static Spinner *spinner;
static CUstream busy, idle;
static CUfunction scale;
static CUdeviceptr values;

template <class Calls> static void beside_a_kernel(const char *what, Calls calls) {
    checks++;
    if (spinner->holds_up(busy, calls)) failures++, std::printf("%s waited for the kernel\n", what);
    OK(cuCtxSynchronize());
}

static void run_in_idle_stream() {
    OK(launch_scale(scale, values, 1, 1, idle));
    OK(cuStreamSynchronize(idle));
}

// The driver gives the GPU only a moment to answer, which a loaded machine may miss. So the best of some rounds counts.
template <class Question> static bool is_seen_at_first_asking(Question question) {
    for (int round = 0; round < 50; round++) {
        CUdeviceptr memory;
        OK(cuMemAllocAsync(&memory, MiB, idle));
        OK(launch_scale(scale, memory, 1, 1, idle));
        OK(cuMemFreeAsync(memory, idle));
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
        bool is_seen = question();
        OK(cuCtxSynchronize());
        if (is_seen) return true;
    }
    return false;
}

static void work_that_ended_long_ago() {
    CHECK(is_seen_at_first_asking([] { return cuStreamQuery(idle) == CUDA_SUCCESS; }), true);
    CHECK(is_seen_at_first_asking([] {
        CUmemoryPool pool;
        cuuint64_t reserved;
        OK(cuDeviceGetDefaultMemPool(&pool, 0));
        OK(cuMemPoolTrimTo(pool, 0));
        OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved));
        return reserved == 0;
    }), true);
}

// Each loop allocates more than the device has.
static void freed_memory_is_used_again() {
    size_t total;
    CUdeviceptr memory;
    OK(cuDeviceTotalMem(&total, 0));
    auto free_it = [&] {
        OK(cuMemFreeAsync(memory, idle));
        OK(cuStreamSynchronize(idle));
    };
    beside_a_kernel("a pool with growing blocks", [&] {
        for (size_t parts = 1; parts <= 16; parts++) {
            OK(cuMemAllocAsync(&memory, total / 64 * parts, idle));
            free_it();
        }
    });
    beside_a_kernel("cuMemAlloc after cuMemFreeAsync", [&] {
        for (int i = 0; i < 20; i++) {
            OK(cuMemAlloc(&memory, total / 16));
            free_it();
        }
    });
}

static void memory_in_use_is_not_handed_out() {
    CUdeviceptr used = filled(0), other;
    beside_a_kernel("an allocation", [&] {
        OK(launch_scale(scale, used, 1, 1, busy));
        OK(cuMemFreeAsync(used, busy));
        OK(cuMemAlloc(&other, bytes));
        CHECK(other != used, true);
    });
}

static void physical_memory_takes_what_a_pool_keeps() {
    size_t total;
    CUmemoryPool pool;
    CUdeviceptr memory;
    cuuint64_t everything = -1;
    CUmemGenericAllocationHandle pages;
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, properties.location};
    OK(cuDeviceTotalMem(&total, 0));
    size_t most = total / (16 * MiB) * (10 * MiB);
    OK(cuMemPoolCreate(&pool, &properties));
    OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &everything));
    OK(cuMemAllocFromPoolAsync(&memory, most, pool, idle));
    OK(cuMemFreeAsync(memory, idle));
    OK(cuStreamSynchronize(idle));
    OK(cuMemCreate(&pages, most, &where, 0));
    OK(cuMemRelease(pages));
    OK(cuMemPoolDestroy(pool));
}

static CUgraph graph_of_branches(int count) {
    CUgraph graph;
    CUgraphNode node;
    OK(cuGraphCreate(&graph, 0));
    for (int i = 0; i < count; i++) {
        CUDA_MEMSET_NODE_PARAMS fill = {filled(0), 0, 1, 4, words, 1};
        OK(cuGraphAddMemsetNode(&node, graph, nullptr, 0, &fill, primary));
    }
    return graph;
}

static void a_wide_graph_leaves_room_for_other_streams() {
    CUgraphExec executable;
    OK(cuGraphInstantiate(&executable, graph_of_branches(8), 0));
    beside_a_kernel("a stream beside a wide graph", [&] {
        OK(cuGraphLaunch(executable, busy));
        run_in_idle_stream();
    });
}

static void a_user_object_waits_for_no_host_function() {
    static std::atomic<int> destroyed;
    CUgraph graph = graph_of_branches(1);
    CUgraphExec executable;
    CUuserObject object;
    OK(cuUserObjectCreate(&object, nullptr, [](void *) { destroyed++; }, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    OK(cuGraphInstantiate(&executable, graph, 0));
    static std::atomic<bool> has_begun, may_end;
    OK(cuLaunchHostFunc(busy, [](void *) { has_begun = true; while (!may_end) std::this_thread::yield(); }, nullptr));
    EXPECT(eventually([] { return has_begun.load(); }));
    OK(cuGraphLaunch(executable, idle));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
    CHECK(eventually([] { return cuStreamQuery(idle) == CUDA_SUCCESS && destroyed == 1; }), true);
    may_end = true;
    OK(cuCtxSynchronize());
}

static void a_context_waits_for_the_recording_of_that_time() {
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    OK(launch_scale(scale, values, 1, 1, busy));
    OK(cuEventRecord(event, busy));
    OK(cuCtxWaitEvent(primary, event));
    beside_a_kernel("a stream after cuCtxWaitEvent", [&] {
        OK(cuEventRecord(event, busy));
        run_in_idle_stream();
    });
}

static void another_context_is_not_waited_for() {
    CUcontext other;
    CUdeviceptr earlier = filled(0), own;
    OK(cuCtxCreate(&other, 0, 0));
    OK(cuMemAlloc(&own, bytes));
    OK(cuCtxSetCurrent(primary));
    // This release is still pending when the second kernel starts.
    Spinner first;
    first.start(idle);
    OK(cuMemFreeAsync(earlier, idle));
    beside_a_kernel("another context", [&] {
        first.flags[0] = 1;
        OK(cuStreamSynchronize(idle));
        OK(cuCtxSetCurrent(other));
        OK(cuMemFree(own));
        OK(cuCtxDestroy(other));
        OK(cuCtxSetCurrent(primary));
    });
}

static void a_range_is_registered_again_while_another_thread_works() {
    std::atomic<bool> is_done{false};
    std::thread worker([&] {
        OK(cuCtxSetCurrent(primary));
        while (!is_done) run_in_idle_stream();
    });
    void *host = nullptr;
    for (unsigned round = 0; round < 40; round++) {
        CUdeviceptr address;
        host = mmap(host, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (host ? MAP_FIXED : 0), -1, 0);
        OK(cuMemHostRegister(host, 1 << 16, CU_MEMHOSTREGISTER_DEVICEMAP));
        OK(cuMemHostGetDevicePointer(&address, host, 0));
        OK(launch_scale(scale, address, 1, round, busy));
        OK(cuStreamSynchronize(busy));
        CHECK(*(unsigned *)host, round);
        OK(cuMemHostUnregister(host));
    }
    is_done = true;
    worker.join();
}

static void edges_keep_their_order_when_others_go() {
    CUgraph graph;
    CUgraphNode root, leaves[100], left[100];
    size_t count = 100;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddEmptyNode(&root, graph, nullptr, 0));
    for (CUgraphNode &leaf : leaves) OK(cuGraphAddEmptyNode(&leaf, graph, &root, 1));
    for (int i = 0; i < 100; i++)
        if (i % 4) OK(i % 2 ? cuGraphDestroyNode(leaves[i]) : cuGraphRemoveDependencies(graph, &root, &leaves[i], 1));
    OK(cuGraphNodeGetDependentNodes(root, left, &count));
    CHECK(count, 25);
    CHECK_EACH(25, left[i] == leaves[4 * i], true);
}

int main() {
    primary = start();
    scale = function_of(load_module(), "scale");
    values = filled(1);
    OK(launch_scale(scale, values, 2, 1));
    EXPECT(read_words(values) == all(3));
    spinner = new Spinner;
    busy = new_stream(CU_STREAM_NON_BLOCKING), idle = new_stream(CU_STREAM_NON_BLOCKING);
    work_that_ended_long_ago();
    freed_memory_is_used_again();
    memory_in_use_is_not_handed_out();
    physical_memory_takes_what_a_pool_keeps();
    a_wide_graph_leaves_room_for_other_streams();
    a_user_object_waits_for_no_host_function();
    a_context_waits_for_the_recording_of_that_time();
    another_context_is_not_waited_for();
    a_range_is_registered_again_while_another_thread_works();
    edges_keep_their_order_when_others_go();
    return verdict();
}
