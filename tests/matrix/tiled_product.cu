// Runs and checks the CUDA kernels of `tiled_product.h`.

#include "check.h"
#include "tiled_product.h"

int main() {
    Problem problem;
    DeviceArray<unsigned short> a(problem.a), by_columns(problem.b_by_columns), by_rows(problem.b_by_rows);
    auto check = [&](auto kernel, const DeviceArray<unsigned short> &b) {
        DeviceArray<float> d(problem.d.size());
        kernel<<<dim3(SIZE / BLOCK, SIZE / BLOCK), THREADS>>>((half *)a.data, (half *)b.data, d.data, DEPTH);
        EXPECT(d.read() == problem.d);
    };
    check(wmma_by_columns, by_columns);
    check(wmma_by_rows, by_rows);
    check(mma_by_columns, by_columns);
    check(mma_by_rows, by_rows);
}
