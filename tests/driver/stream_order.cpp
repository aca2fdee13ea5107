// What may run at the same time and what may not: hardware queues, waits for values, and a graph's branches.

#include <unistd.h>

#include "driver.h"
#include "spinner.h"

static CUfunction scale;
static volatile unsigned *flags;

static CUdeviceptr flag(int index) { return (CUdeviceptr)(flags + index); }

static void seven_streams_wait_for_an_eighth() {
    std::vector<CUstream> streams;
    for (int i = 0; i < 8; i++) streams.push_back(new_stream(CU_STREAM_NON_BLOCKING));
    flags[0] = 0;
    for (int i = 0; i < 7; i++) OK(cuStreamWaitValue32(streams[i], flag(0), 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuStreamWriteValue32(streams[7], flag(0), 1, 0));
    OK(cuCtxSynchronize());
    for (CUstream stream : streams) OK(cuStreamDestroy(stream));
}

template <class T> static void at_least_is_cyclic(CUresult (*wait)(CUstream, CUdeviceptr, T, unsigned)) {
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    auto &word = *(volatile T *)flags;
    word = -2;
    OK(wait(stream, flag(0), -5, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamSynchronize(stream));
    OK(wait(stream, flag(0), 1, CU_STREAM_WAIT_VALUE_GEQ));
    cuStreamQuery(stream), usleep(200000);
    CHECK(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    word = 1;
    OK(wait(stream, flag(0), -2, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuStreamSynchronize(stream));
    OK(cuStreamDestroy(stream));
}

// More streams than hardware queues pass a value round, by events and through the legacy stream.
static void order_holds_among_many_streams() {
    std::vector<CUstream> streams;
    for (int i = 0; i < 24; i++) streams.push_back(new_stream());
    CUdeviceptr shared = filled(0), own = filled(0, words * streams.size());
    CUevent event = new_event(CU_EVENT_DISABLE_TIMING);
    unsigned expected = 0, expected_own = 0;
    Gate gate(CU_STREAM_LEGACY);
    for (unsigned round = 0; round < 6; round++) {
        for (unsigned i = 0; i < streams.size(); i++) {
            OK(launch_scale(scale, own + i * bytes, 3, round, streams[i]));
            OK(cuStreamWaitEvent(streams[i], event, 0));
            OK(launch_scale(scale, shared, 3, i, streams[i]));
            OK(cuEventRecord(event, streams[i]));
            expected = expected * 3 + i;
        }
        OK(launch_scale(scale, shared, 5, 1, CU_STREAM_LEGACY));
        expected = expected * 5 + 1, expected_own = expected_own * 3 + round;
        if (round == 2) gate.is_open = true;
    }
    CHECK(read_words(shared)[0], expected);
    CHECK_EACH(streams.size(), read_words(own + i * bytes)[0], expected_own);
    for (CUstream stream : streams) OK(cuStreamDestroy(stream));
}

// The first branch ends only when the second has run.
static void branches_of_a_graph_overlap() {
    Spinner spinner;
    CUstream first = new_stream(), second = new_stream();
    CUevent event = new_event();
    CUdeviceptr values = filled(1);
    CUgraph graph;
    CUgraphExec executable;
    void *arguments[] = {&spinner.flags};
    unsigned char factor = 0;
    unsigned addend = 1;
    void *releasing[] = {&factor, &spinner.flags, &addend};
    OK(cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch_scale(scale, values, 2, 0, first));
    OK(cuEventRecord(event, first));
    OK(cuLaunchKernel(spinner.kernel, 1, 1, 1, 1, 1, 1, 0, first, arguments, nullptr));
    OK(cuStreamWaitEvent(second, event, 0));
    for (int i = 0; i < 20; i++) OK(launch_scale(scale, values, 1, 1, second));
    OK(cuLaunchKernel(scale, 1, 1, 1, 1, 1, 1, 0, second, releasing, nullptr));
    OK(cuEventRecord(event, second));
    OK(cuStreamWaitEvent(first, event, 0));
    OK(launch_scale(scale, values, 3, 0, first));
    OK(cuStreamEndCapture(first, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    for (unsigned round = 0, expected = 1; round < 3; round++) {
        spinner.flags[0] = 0;
        OK(cuGraphLaunch(executable, first));
        CHECK(read_words(values)[0], expected = (expected * 2 + 20) * 3);
    }
}

// Any node may depend on any earlier one. Each has a buffer of its own, and folds in those of its dependencies.
static void random_graphs_keep_their_edges() {
    CUmodule module;
    OK(cuModuleLoadData(&module, R"(.version 7.0 .target sm_70 .address_size 64
        .entry fold(.param .u64 own, .param .u64 left, .param .u64 right) {
            .reg .u64 address<3>; .reg .u32 value<3>;
            ld.param.u64 address0, [own]; ld.param.u64 address1, [left]; ld.param.u64 address2, [right];
            ld.u32 value0, [address0]; ld.u32 value1, [address1]; ld.u32 value2, [address2];
            mad.lo.u32 value0, value1, 3, value0; mad.lo.u32 value0, value2, 5, value0; add.u32 value0, value0, 1;
            st.u32 [address0], value0;
        })"));
    CUfunction fold = function_of(module, "fold");
    const int count = 300;
    for (int reach : {1, 3, 30}) {
        CUdeviceptr values = filled(0, count + 1);
        auto steps = random_numbers<int>(2 * count, 1, reach);
        // Slot 0 stands for no dependency.
        auto parent = [&](int node, int side) { return std::max(node - steps[2 * node - 2 + side], 0); };
        std::vector<CUgraphNode> nodes(count + 1);
        CUgraph graph;
        CUgraphExec executable;
        OK(cuGraphCreate(&graph, 0));
        for (int node = 1; node <= count; node++) {
            int left = parent(node, 0), right = parent(node, 1);
            CUdeviceptr addresses[] = {values + 4 * node, values + 4 * left, values + 4 * right};
            void *arguments[] = {addresses, addresses + 1, addresses + 2};
            CUDA_KERNEL_NODE_PARAMS launch = {fold, 1, 1, 1, 1, 1, 1, 0, arguments};
            std::vector<CUgraphNode> after;
            if (left) after.push_back(nodes[left]);
            if (right && right != left) after.push_back(nodes[right]);
            OK(cuGraphAddKernelNode(&nodes[node], graph, after.data(), after.size(), &launch));
        }
        OK(cuGraphInstantiate(&executable, graph, 0));
        Words expected(count + 1);
        for (int round = 0; round < 8; round++) {
            // A node in the middle is left out for a while.
            bool skips = round >= 2 && round < 6;
            OK(cuGraphNodeSetEnabled(executable, nodes[100], !skips));
            OK(cuGraphLaunch(executable, round % 2 ? CU_STREAM_LEGACY : CU_STREAM_PER_THREAD));
            for (int node = 1; node <= count; node++)
                if (node != 100 || !skips) expected[node] += 3 * expected[parent(node, 0)] + 5 * expected[parent(node, 1)] + 1;
        }
        CHECK(read_words(values, count + 1) == expected, true);
    }
}

static void calls_from_callbacks_are_not_permitted() {
    static CUdeviceptr memory = filled(0);
    OK(cuStreamAddCallback(nullptr, [](CUstream, CUresult, void *) {
        CHECK(cuMemGetAddressRange(nullptr, nullptr, memory), CUDA_ERROR_NOT_PERMITTED);
        CHECK(cuMemFree(memory), CUDA_ERROR_NOT_PERMITTED);
    }, nullptr, 0));
    OK(cuCtxSynchronize());
    OK(cuMemFree(memory));
}

int main() {
    alarm(60);
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    start();
    scale = function_of(load_module(), "scale");
    CUdeviceptr values = filled(1);
    OK(launch_scale(scale, values, 2, 1));
    EXPECT(read_words(values) == all(3));
    OK(cuMemHostAlloc((void **)&flags, 8, CU_MEMHOSTALLOC_DEVICEMAP));
    calls_from_callbacks_are_not_permitted();
    at_least_is_cyclic(cuStreamWaitValue32);
    at_least_is_cyclic(cuStreamWaitValue64);
    order_holds_among_many_streams();
    random_graphs_keep_their_edges();
    branches_of_a_graph_overlap();
    seven_streams_wait_for_an_eighth();
    return verdict();
}
