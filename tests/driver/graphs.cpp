// Graphs, built and captured.

#include "driver.h"

static CUfunction scale;

static CUgraphExec instantiate(CUgraph graph) {
    CUgraphExec executable;
    OK(cuGraphInstantiate(&executable, graph, 0));
    return executable;
}

static Words after_launch(CUgraphExec executable, CUdeviceptr values) {
    OK(cuGraphLaunch(executable, nullptr));
    return read_words(values);
}

static void building() {
    CUdeviceptr values = filled(0);
    unsigned char factor = 3;
    unsigned addend = 1;
    void *arguments[] = {&factor, &values, &addend};
    CUDA_KERNEL_NODE_PARAMS launch = {scale, 1, 1, 1, words, 1, 1, 0, arguments};
    CUDA_MEMSET_NODE_PARAMS fill = {values, 0, 2, 4, words, 1};
    CUcontext context;
    OK(cuCtxGetCurrent(&context));

    // The edge, not the order of creation, puts the fill first.
    CUgraph graph;
    CUgraphNode kernel, memset;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    OK(cuGraphAddMemsetNode(&memset, graph, nullptr, 0, &fill, context));
    OK(cuGraphAddDependencies(graph, &memset, &kernel, 1));
    EXPECT_STATUS(cuGraphAddDependencies(graph, &memset, &kernel, 1), CUDA_ERROR_INVALID_VALUE);
    addend = 100;
    CUgraphExec executable = instantiate(graph);
    EXPECT(after_launch(executable, values) == all(7));

    CUDA_KERNEL_NODE_PARAMS stored;
    OK(cuGraphKernelNodeGetParams(kernel, &stored));
    EXPECT(stored.func == scale && *(unsigned *)stored.kernelParams[2] == 1);
    OK(cuGraphKernelNodeSetParams(kernel, &launch));
    EXPECT(after_launch(executable, values) == all(7));
    CUgraphExecUpdateResultInfo update;
    OK(cuGraphExecUpdate(executable, graph, &update));
    EXPECT(after_launch(executable, values) == all(106));
    factor = 1;
    OK(cuGraphExecKernelNodeSetParams(executable, kernel, &launch));
    OK(cuGraphNodeSetEnabled(executable, memset, 0));
    EXPECT(after_launch(executable, values) == all(206));

    CUgraph outer;
    CUgraphNode child, last, roots[2];
    size_t count = 2;
    OK(cuGraphCreate(&outer, 0));
    OK(cuGraphAddChildGraphNode(&child, outer, nullptr, 0, graph));
    CUgraphNodeParams any = {CU_GRAPH_NODE_TYPE_KERNEL};
    any.kernel = {scale, 1, 1, 1, words, 1, 1, 0, arguments};
    OK(cuGraphAddNode(&last, outer, &child, 1, &any));
    OK(cuGraphGetRootNodes(outer, roots, &count));
    EXPECT(count == 1 && roots[0] == child && roots[1] == nullptr);
    EXPECT_STATUS(cuGraphExecUpdate(executable, outer, &update), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);

    OK(cuGraphAddDependencies(graph, &kernel, &memset, 1));
    EXPECT_STATUS(cuGraphInstantiate(&executable, graph, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuGraphDestroy(graph));
    EXPECT_STATUS(cuGraphKernelNodeGetParams(kernel, &stored), CUDA_ERROR_INVALID_VALUE);
    EXPECT(after_launch(instantiate(outer), values) == all(206));
}

static void capturing_a_fork_and_join() {
    CUdeviceptr values = filled(1), side;
    CUstream origin = new_stream(), branch = new_stream();
    CUevent forked = new_event(), joined = new_event();
    int host_calls = 0;
    OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocAsync(&side, bytes, origin));
    OK(cuMemcpyDtoDAsync(side, values, bytes, origin));
    OK(cuEventRecord(forked, origin));
    OK(cuStreamWaitEvent(branch, forked, 0));
    OK(launch_scale(scale, side, 2, 1, branch));
    OK(cuEventRecord(joined, branch));
    OK(cuLaunchHostFunc(origin, [](void *calls) { ++*(int *)calls; }, &host_calls));
    OK(cuStreamWaitEvent(origin, joined, 0));
    OK(cuMemcpyDtoDAsync(values, side, bytes, origin));
    OK(cuMemFreeAsync(side, origin));
    CUstreamCaptureStatus status_of_branch;
    OK(cuStreamIsCapturing(branch, &status_of_branch));
    EXPECT(status_of_branch == CU_STREAM_CAPTURE_STATUS_ACTIVE);
    CUgraph graph;
    OK(cuStreamEndCapture(origin, &graph));

    size_t nodes, edges;
    OK(cuGraphGetNodes(graph, nullptr, &nodes));
    OK(cuGraphGetEdges(graph, nullptr, nullptr, &edges));
    EXPECT(nodes == 6 && edges == 6 && host_calls == 0 && read_words(values) == all(1));
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(executable, branch));
    EXPECT(after_launch(executable, values) == all(7) && host_calls == 2);
    OK(cuGraphExecDestroy(executable));
}

static void spoiled_captures() {
    CUdeviceptr values = filled(1);
    CUstream origin = new_stream(), branch = new_stream();
    CUevent event = new_event();
    CUgraph graph;
    EXPECT_STATUS(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);

    OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_STATUS(cuStreamSynchronize(origin), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    EXPECT_STATUS(launch_scale(scale, values, 2, 0, origin), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    EXPECT_STATUS(cuStreamEndCapture(origin, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT_STATUS(launch_scale(scale, values, 2, 0, nullptr), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    EXPECT_STATUS(cuStreamEndCapture(origin, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuEventRecord(event, origin));
    OK(cuStreamWaitEvent(branch, event, 0));
    OK(launch_scale(scale, values, 2, 0, branch));
    EXPECT_STATUS(cuStreamEndCapture(origin, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    OK(launch_scale(scale, values, 1, 1, branch));
    EXPECT(read_words(values) == all(2));
}

static void user_objects() {
    static std::atomic<int> destroyed;
    CUuserObject object;
    CUgraph graph;
    OK(cuUserObjectCreate(&object, nullptr, [](void *) { destroyed++; }, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    // The object belongs to a child of the graph, which was captured while an event that lives on was recorded.
    CUstream stream = new_stream();
    CUgraph child;
    CUgraphNode node;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuEventRecord(new_event(), stream));
    OK(cuStreamEndCapture(stream, &child));
    OK(cuGraphRetainUserObject(child, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    OK(cuGraphDestroy(child));
    CUgraphExec executable = instantiate(graph);
    Gate gate(stream);
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphDestroy(graph));
    OK(cuGraphExecDestroy(executable));
    EXPECT(destroyed == 0);
    gate.is_open = true;
    OK(cuStreamSynchronize(stream));
    EXPECT(eventually([] { return destroyed == 1; }));
}

static void memory_of_graphs() {
    CUstream stream = new_stream();
    CUdeviceptr temporary, kept;
    CUgraph graph;
    CUgraphNode node;
    // Together these are more than any device has.
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int round = 0; round < 1000; round++) {
        OK(cuMemAllocAsync(&temporary, 256 << 20, stream));
        OK(cuMemFreeAsync(temporary, stream));
    }
    OK(cuMemAllocAsync(&kept, bytes, stream));
    OK(cuMemsetD32Async(kept, 5, words, stream));
    OK(cuStreamEndCapture(stream, &graph));
    CUgraphExec executable = instantiate(graph);
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphExecDestroy(executable));
    OK(cuGraphDestroy(graph));
    EXPECT(read_words(kept) == all(5));

    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemFreeNode(&node, graph, nullptr, 0, kept));
    OK(cuGraphLaunch(instantiate(graph), stream));
    EXPECT_STATUS(cuMemFree(kept), CUDA_ERROR_INVALID_VALUE);
}

int main() {
    start();
    scale = function_of(load_module(), "scale");
    building();
    capturing_a_fork_and_join();
    spoiled_captures();
    user_objects();
    memory_of_graphs();
}
