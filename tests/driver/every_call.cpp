// Makes each call in EVERY_FUNCTION in a situation that the argument names, and prints a line for those that stand out:
//   beside_a_kernel   while another stream's kernel waits for the host; prints those that wait for it
//   in_a_callback     from a host function in a stream; prints those that are permitted
// blocking.cpp has the calls that need more than one object of each kind to succeed.

#include <string>

#include "any_call.h"
#include "spinner.h"

static bool is_in_callback;
static CUcontext context;
static CUstream busy;
static Spinner *spinner;

template <class... Types> void try_out(const std::string &name, CUresult (*function)(Types...)) {
    if (!context) {
        OK(cuCtxCreate_v2(&context, 0, 0));
        OK(cuStreamCreate(&busy, CU_STREAM_NON_BLOCKING));
        spinner = new Spinner;
    }
    // Shows where a crash happened.
    std::fprintf(stderr, "\r%s", name.c_str());
    Objects live = create(context);
    std::fill(zeroes.begin(), zeroes.end(), 0);
    CUresult result;
    auto call = [&] { result = function(argument<Types>(live, Fault::none)...); };
    if (is_in_callback) {
        OK(cuLaunchHostFunc(busy, [](void *data) { (*(decltype(call) *)data)(); }, &call));
        OK(cuStreamSynchronize(busy));
        if (result != CUDA_ERROR_NOT_PERMITTED) std::printf("%s\n", name.c_str());
    } else if (spinner->holds_up(busy, call)) {
        std::printf("%s\n", name.c_str());
    }
    std::fflush(stdout);
    // The call may have destroyed the context, or begun a capture.
    CUgraph captured;
    cuStreamEndCapture(std::get<CUstream>(live), &captured);
    if (name.rfind("cuCtxDe", 0) == 0) {
        destroy(live);
        context = nullptr;
    } else {
        OK(cuStreamSynchronize(busy));
        cuStreamDestroy_v2(std::get<CUstream>(live));
    }
}

int main(int, char **arguments) {
    is_in_callback = arguments[1] == std::string("in_a_callback");
    OK(cuInit(0));
#define CALL(name) try_out(#name, name);
    EVERY_FUNCTION
    std::puts("done");
}
