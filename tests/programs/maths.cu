// libdevice's functions against the host's in higher precision, within the bounds of the CUDA programming guide.

#include <cmath>

#include "check.h"

struct Results {
    float sine, exponential, logarithm, root, quotient;
    double precise_cosine, precise_power;
};

__global__ void evaluate(const float *inputs, Results *results) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x = inputs[i];
    results[i] = {sinf(x), expf(fmodf(x, 80)), logf(fabsf(x)), sqrtf(fabsf(x)), 3 / x, cos(double(x)), pow(fabs(double(x)), 1.7)};
}

template <class T> bool within(T value, long double exact, int units) {
    T rounded = std::fabs(T(exact));
    return std::fabs(value - T(exact)) <= units * (std::nextafter(rounded, T(INFINITY)) - rounded);
}

int main() {
    // The large inputs take the slow argument reduction, which uses a table and a local array.
    auto inputs = random_numbers<float>(2048, 1, 1000000);
    for (size_t i = 0; i < inputs.size(); i++) inputs[i] = std::ldexp(i % 2 ? inputs[i] : -inputs[i], int(i % 90) - 35);

    DeviceArray<float> device_inputs(inputs);
    DeviceArray<Results> device_results(inputs.size());
    evaluate<<<inputs.size() / 128, 128>>>(device_inputs.data, device_results.data);
    auto results = device_results.read();
    for (size_t i = 0; i < inputs.size(); i++) {
        long double x = inputs[i];
        EXPECT(within(results[i].sine, sinl(x), 2));
        EXPECT(within(results[i].exponential, expl(fmodl(x, 80)), 2));
        EXPECT(within(results[i].logarithm, logl(fabsl(x)), 1));
        EXPECT(results[i].root == std::sqrt(std::fabs(inputs[i])));
        EXPECT(results[i].quotient == 3 / inputs[i]);
        EXPECT(within(results[i].precise_cosine, cosl(x), 2));
        EXPECT(within(results[i].precise_power, powl(fabsl(x), 1.7), 2));
    }
}
