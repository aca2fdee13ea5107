// Runs and checks the native kernels of `tests/matrix/tiled_product.h`. That file is given with `-include`, and as
// the argument.
#include "hip.h"

int main(int, char** argv) {
    OK(hipInit(0));
    Module module(argv[1]);
    Problem problem;
    auto check = [&](const char* kernel, const std::vector<unsigned short>& b) {
        float* d = zeros<float>(problem.d.size());
        module.launch(kernel, {{SIZE / BLOCK, SIZE / BLOCK}, THREADS}, upload(problem.a), upload(b), d, DEPTH);
        EXPECT(download(d, problem.d.size()) == problem.d);
    };
    check("native_by_columns", problem.b_by_columns);
    check("native_by_rows", problem.b_by_rows);
}
