// Calls each function in EVERY_FUNCTION wrongly: in each phase of a process, and with one bad argument at a time.
// The header's types say what each argument is. Prints each call that wrongly succeeds.

#define __CUDA_API_VERSION_INTERNAL

#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <set>
#include <tuple>
#include <type_traits>
#include <utility>

#include "check.h"
#include <cuda.h>

// Live objects for the arguments that are not under test. Each call gets its own, since it may destroy them.
using Objects = std::tuple<CUcontext, CUmodule, CUfunction, CUlibrary, CUkernel, CUlinkState, CUstream, CUevent,
                           CUmemoryPool, CUgraph, CUgraphNode, CUgraphExec, CUuserObject, CUarray, CUmipmappedArray,
                           CUtexref>;

template <class T, class Tuple> constexpr bool is_one_of = false;
template <class T, class... Types> constexpr bool is_one_of<T, std::tuple<Types...>> = (std::is_same_v<T, Types> || ...);
template <class T> constexpr bool is_handle = is_one_of<T, Objects>;

static const char *const ptx = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry k() { ret; }";

static Objects create() {
    Objects objects;
    auto &[context, module, function, library, kernel, link, stream, event, pool, graph, node, executable, user,
           array, mipmap, texture] = objects;
    CUmemPoolProps pool_properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    OK(cuCtxCreate_v2(&context, 0, 0));
    OK(cuModuleLoadData(&module, ptx));
    OK(cuModuleGetFunction(&function, module, "k"));
    OK(cuLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "k"));
    OK(cuLinkCreate_v2(0, nullptr, nullptr, &link));
    OK(cuStreamCreate(&stream, 0));
    OK(cuEventCreate(&event, 0));
    OK(cuMemPoolCreate(&pool, &pool_properties));
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddEmptyNode(&node, graph, nullptr, 0));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    OK(cuUserObjectCreate(&user, nullptr, [](void *) {}, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    CUDA_ARRAY3D_DESCRIPTOR bytes = {4, 0, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1};
    OK(cuArray3DCreate_v2(&array, &bytes));
    OK(cuMipmappedArrayCreate(&mipmap, &bytes, 2));
    OK(cuTexRefCreate(&texture));
    return objects;
}

static void destroy(const Objects &objects) {
    cuTexRefDestroy(std::get<CUtexref>(objects));
    cuUserObjectRelease(std::get<CUuserObject>(objects), 1);
    cuGraphExecDestroy(std::get<CUgraphExec>(objects));
    cuGraphDestroy(std::get<CUgraph>(objects));
    cuMemPoolDestroy(std::get<CUmemoryPool>(objects));
    cuLinkDestroy(std::get<CUlinkState>(objects));
    cuLibraryUnload(std::get<CUlibrary>(objects));
    cuCtxDestroy_v2(std::get<CUcontext>(objects));
    while (cuCtxPopCurrent_v2(nullptr) == CUDA_SUCCESS) {}
}

static Objects stale;
static std::vector<uint64_t> zeroes(1024);

enum class Fault { none, null, stale_handle, foreign_handle, bad_enum };

// Integers are 1, as a count or a size, except `int`, which is mostly a device.
template <class T> T argument(const Objects &live, Fault fault) {
    if constexpr (is_handle<T>) {
        if (fault == Fault::foreign_handle) return (T)zeroes.data();
        return fault == Fault::null ? nullptr : std::get<T>(fault == Fault::stale_handle ? stale : live);
    } else if constexpr (std::is_function_v<std::remove_pointer_t<T>>) {
        return fault == Fault::null ? nullptr : (T) + []() -> size_t { return 0; };
    } else if constexpr (std::is_pointer_v<T>) {
        return fault == Fault::null ? nullptr : (T)zeroes.data();
    } else if constexpr (std::is_enum_v<T>) {
        return T(fault == Fault::bad_enum ? 0x7ffffff0 : 0);
    } else if constexpr (std::is_same_v<T, CUmemLocation>) {
        return {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    } else {
        return fault == Fault::null || std::is_same_v<T, int> ? 0 : 1;
    }
}

template <class T> std::vector<Fault> faults_of() {
    if (is_handle<T>) return {Fault::null, Fault::stale_handle, Fault::foreign_handle};
    return {std::is_enum_v<T> ? Fault::bad_enum : Fault::null};
}

// The positions, from 0, at which the reference allows a null pointer.
static bool may_be_null(const std::string &name, size_t position) {
    static const std::map<std::string, std::set<size_t>> optional = {
        {"cuGetProcAddress_v2", {4}}, {"cuTexRefGetFormat", {0, 1}}, {"cuCtxCreate_v3", {1}}, {"cuCtxCreate_v4", {1}},
        {"cuCtxPopCurrent", {0}}, {"cuCtxPopCurrent_v2", {0}}, {"cuCtxSetCurrent", {0}}, {"cuCtxGetDevice_v2", {1}},
        {"cuCtxGetId", {0}}, {"cuCtxGetApiVersion", {0}}, {"cuCtxSynchronize_v2", {0}},
        {"cuCtxGetStreamPriorityRange", {0, 1}}, {"cuLaunchKernel", {9, 10}}, {"cuLaunchCooperativeKernel", {9}},
        {"cuOccupancyMaxPotentialBlockSize", {3}}, {"cuOccupancyMaxPotentialBlockSizeWithFlags", {3}},
        {"cuMemcpyBatchAsync", {7}}, {"cuLaunchHostFunc", {2}}, {"cuLaunchHostFunc_v2", {2}},
        {"cuStreamGetCaptureInfo", {2}}, {"cuStreamGetCaptureInfo_v2", {2, 3, 4, 5}},
        {"cuStreamGetCaptureInfo_v3", {2, 3, 4, 5, 6}}, {"cuUserObjectCreate", {1}}, {"cuGraphGetNodes", {1}},
        {"cuGraphGetRootNodes", {1}}, {"cuGraphGetEdges", {1, 2}}, {"cuGraphGetEdges_v2", {1, 2, 3}},
        {"cuGraphNodeGetDependencies", {1}}, {"cuGraphNodeGetDependencies_v2", {1, 2}},
        {"cuGraphNodeGetDependentNodes", {1}}, {"cuGraphNodeGetDependentNodes_v2", {1, 2}},
        {"cuGraphInstantiate", {2, 3}}, {"cuGraphInstantiate_v2", {2, 3}},
        // The reference does not say, and accepting a null does no harm.
        {"cuTensorMapReplaceAddress", {1}}, {"cuMemGetInfo_v2", {0, 1}}, {"cuMemFreeHost", {0}},
        {"cuMemcpyWithAttributesAsync", {3}}, {"cuStreamGetCtx_v2", {1, 2}}, {"cuGraphExecUpdate", {2, 3}},
    };
    return optional.count(name) && optional.at(name).count(position);
}

enum class Phase { before_init, running, forked, exiting };

template <class... Types, size_t... positions>
void misuse(const char *name, CUresult (*function)(Types...), Phase phase, std::index_sequence<positions...>) {
    auto call = [&](const Objects &live, size_t faulty, Fault fault) {
        std::fill(zeroes.begin(), zeroes.end(), 0);
        // Shows where a crash happened.
        std::fprintf(stderr, "\r%s, argument %zu, fault %d", name, faulty, int(fault));
        return function(argument<Types>(live, positions == faulty ? fault : Fault::none)...);
    };
    if (phase != Phase::running) {
        CUresult expected = phase == Phase::exiting ? CUDA_ERROR_DEINITIALIZED : CUDA_ERROR_NOT_INITIALIZED;
        if (call(stale, 0, Fault::none) != expected) std::printf("%s: no error in phase %d\n", name, int(phase));
        return;
    }
    std::vector<std::vector<Fault>> faults = {faults_of<Types>()...};
    // The null stream is a stream.
    std::vector<bool> is_number = {!std::is_pointer_v<Types> || std::is_same_v<Types, CUstream>...};
    for (size_t position = 0; position < faults.size(); position++) {
        for (Fault fault : faults[position]) {
            Objects live = create();
            CUresult result = call(live, position, fault);
            bool is_valid = fault == Fault::null && (is_number[position] || may_be_null(name, position));
            if (result == CUDA_ERROR_UNKNOWN || (result == CUDA_SUCCESS && !is_valid))
                std::printf("%s: %d with fault %d in argument %zu\n", name, result, int(fault), position);
            destroy(live);
        }
    }
}

template <class... Types> void misuse(const char *name, CUresult (*function)(Types...), Phase phase) {
    const std::set<std::string> need_no_init = {
        "cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString", "cuGetProcAddress", "cuGetProcAddress_v2",
        "cuGetExportTable", "cuModuleGetLoadingMode", "cuThreadExchangeStreamCaptureMode"};
    if (phase == Phase::running || !need_no_init.count(name)) misuse(name, function, phase, std::index_sequence_for<Types...>());
}

static void misuse_all(Phase phase) {
#define MISUSE(name) misuse(#name, name, phase);
    EVERY_FUNCTION
    std::printf("phase %d is done\n", int(phase));
    std::fflush(stdout);
}

int main() {
    std::atexit([] { misuse_all(Phase::exiting); });
    misuse_all(Phase::before_init);
    OK(cuInit(0));
    destroy(stale = create());
    misuse_all(Phase::running);
    if (fork() == 0) {
        misuse_all(Phase::forked);
        _exit(0);
    }
    wait(nullptr);
}
