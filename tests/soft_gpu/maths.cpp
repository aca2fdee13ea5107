// Compares AMD's maths library with the host's, which works in long double.
#include <math.h>

#include <limits>
#include <random>

#include "hip.h"
#include "maths.hip"

static long double rsqrt(long double x) {
    return 1 / sqrt(x);
}
#define exp10 exp10l

// All pairs of edge values, then any bit pattern, and values of ordinary size.
template <class Real>
static std::vector<Real> inputs(size_t count) {
    using Limits = std::numeric_limits<Real>;
    const Real epsilon = Limits::epsilon();
    std::vector<Real> edges = {0, 1, 3, 0.5, 1 + epsilon, 1 - epsilon / 2, 2 - epsilon, Limits::max(), Limits::max() / 3,
                               Limits::min(), Limits::min() / 3, Limits::denorm_min(), Limits::infinity(), NAN}, in;
    for (Real edge : std::vector(edges)) edges.push_back(-edge);
    for (Real x : edges) {
        for (Real y : edges) in.insert(in.end(), {x, y});
    }
    std::mt19937_64 random(7);
    while (in.size() < 2 * count) {
        uint64_t bits = random();
        Real any, ordinary = ldexp(Real(int64_t(bits)), int(random() % 14) - 69);
        memcpy(&any, &bits, sizeof any);
        in.push_back(in.size() / 2 % 2 && any == any ? any : ordinary);
    }
    return in;
}

template <class Real>
static long double error_in_ulp(Real got, long double exact) {
    using Limits = std::numeric_limits<Real>;
    if (got == Real(exact) || (got != got && exact != exact)) return 0;
    // Rounding to infinity is an error of one step past the largest value.
    long double value = isinf(got) ? copysign(ldexp(1.0L, Limits::max_exponent), (long double)got) : got;
    return ldexp(fabs(value - exact), Limits::digits - 1 - std::max(ilogb(exact), Limits::min_exponent - 1));
}

template <class Real>
static void compare(const Module& module, const char* kernel) {
    int function = 0, failures = 0;
    const unsigned most = 1 << 17;
    auto in = inputs<Real>(most);
    Real *device_in = upload(in), *out = zeros<Real>(most);
    auto check = [&](const char* text, double bound, auto reference) {
        // Division and square root are sequences of unusual instructions, with many paths.
        unsigned count = function < 3 ? most : 4096;
        module.launch(kernel, {count / 64, 64}, function++, device_in, out);
        auto results = download(out, count);
        for (unsigned i = 0; i < count; ++i) {
            Real x = in[2 * i], y = in[2 * i + 1];
            int n = int(i % 601) - 300;
            long double exact = bound <= 0.5 ? reference(x, y, n) : reference((long double)x, (long double)y, n);
            if (!(error_in_ulp(results[i], exact) <= bound)) {
                printf("%s %s: %a, not %La, for x = %a, y = %a\n", kernel, text, results[i], exact, x, y);
                ++failures;
                break;
            }
        }
    };
#define COMPARE(expression, single, wide) \
    check(#expression, sizeof(Real) == 4 ? single : wide, [](auto x, auto y, int n) -> decltype(x) { return expression; });
    FUNCTIONS(COMPARE)
    EXPECT(failures == 0);
}

CASE(single) {
    compare<float>(module, "single");
}

CASE(wide) {
    compare<double>(module, "wide");
}

int main(int argc, char** argv) {
    return run_cases(argc, argv);
}
