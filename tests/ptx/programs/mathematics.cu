// libdevice's functions against the host's in long double, within the CUDA programming guide's bounds.

#include <cmath>
#include <limits>
#include <random>

#include "check.h"

constexpr int COUNT = 1024;

// The expression, then the largest error in ulps from the rounded result for float and for double.
#define FUNCTIONS(F)                                                                                                   \
    F(sin(x), 2, 2) F(cos(x), 2, 2) F(tan(x), 4, 2) F(asin(x), 2, 2) F(atan2(x, y), 3, 2) F(exp(x), 2, 1)              \
    F(exp2(x), 2, 1) F(expm1(x), 1, 1) F(log(x), 1, 1) F(log2(x), 1, 1) F(log1p(x), 1, 1) F(pow(x, y), 4, 2)           \
    F(sinh(x), 3, 2) F(tanh(x), 2, 1) F(asinh(x), 3, 3) F(cbrt(x), 1, 1) F(hypot(x, y), 3, 2) F(erf(x), 2, 2)          \
    F(erfc(x), 4, 5) F(fmod(x, y), 0, 0) F(remainder(x, y), 0, 0) F(round(x), 0, 0) F(ldexp(x, -130), 0, 0)            \
    F(logb(x), 0, 0) F(fdim(x, y), 0, 0)

template <typename T> __global__ void evaluate(const T *in, T *out) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    T x = in[id], y = in[COUNT + id];
#define EVALUATE(expression, ...) out[id] = expression, out += COUNT;
    FUNCTIONS(EVALUATE)
}

template <typename T> static void compare(const char *name, T x, T y, T got, T wanted, int ulps) {
    T low = wanted, high = wanted;
    for (int i = 0; i < ulps; i++) low = std::nextafter(low, -T(INFINITY)), high = std::nextafter(high, T(INFINITY));
    checks++;
    if (std::isnan(wanted) ? std::isnan(got) : low <= got && got <= high) return;
    if (++failures <= 20) std::printf("%s in %zu bytes at %a, %a: %a, not %a\n", name, sizeof x, x, y, got, wanted);
}

template <typename T> static void check_all() {
    using limits = std::numeric_limits<T>;
#define ONE(...) +1
    T *in = managed<T>(2 * COUNT), *out = managed<T>((FUNCTIONS(ONE)) * COUNT);
    const T edges[] = {0, -T(0), 1, -1, 0.5, limits::infinity(), limits::quiet_NaN(), limits::denorm_min(), limits::max()};
    std::mt19937 random(1);
    for (int i = 0; i < 2 * COUNT; i++) {
        int range = random() % 4 == 0 ? limits::max_exponent : 8;
        T value = std::ldexp(std::uniform_real_distribution<T>(-1, 1)(random), int(random() % (2 * range)) - range);
        in[i] = random() % 16 == 0 ? edges[random() % std::size(edges)] : value;
    }
    evaluate<<<COUNT / 128, 128>>>(in, out);
    FINISH();
    for (int i = 0; i < COUNT; i++) {
        long double x = in[i], y = in[COUNT + i];
        const T *got = out + i;
#define COMPARE(expression, single, twice) \
    compare<T>(#expression, x, y, *got, std::expression, sizeof(T) == 4 ? single : twice), got += COUNT;
        FUNCTIONS(COMPARE)
    }
}

int main() {
    check_all<float>();
    check_all<double>();
    return verdict();
}
