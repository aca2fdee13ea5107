// Structures passed by value between scalars, with padding, over-alignment and an array that is indexed at run time.

#include "check.h"

struct alignas(16) Polynomial {
    char degree;
    double coefficients[5];
    short shift;
};

struct Range {
    double *results;
    int count;
};

__host__ __device__ double evaluate(const Polynomial &polynomial, int x) {
    double value = 0;
    for (int i = polynomial.degree; i >= 0; i--) value = value * (x + polynomial.shift) + polynomial.coefficients[i];
    return value;
}

__global__ void tabulate(bool negate, Polynomial polynomial, char scale, Range range) {
    if (threadIdx.x < range.count) range.results[threadIdx.x] = (negate ? -scale : scale) * evaluate(polynomial, threadIdx.x);
}

int main() {
    Polynomial polynomial = {4, {7, -3, 0.5, 2, -1}, -20};
    std::vector<double> expected;
    for (int x = 0; x < 50; x++) expected.push_back(-3 * evaluate(polynomial, x));

    DeviceArray<double> results(expected.size());
    tabulate<<<1, 64>>>(true, polynomial, 3, Range{results.data, 50});
    EXPECT(results.read() == expected);
}
