// AMD's maths library. Each entry gives an expression and its largest error in ULP, for float and for double:
// the bounds of the OpenCL specification, which the library promises. 0.5 means correctly rounded.
// Its tgammaf misses the bound for some negative x, where its own code rounds |x| + 3.
#define FUNCTIONS(F) \
    F(x / y, 0.5, 0.5) F(1 / x, 0.5, 0.5) F(sqrt(x), 0.5, 0.5) F(rsqrt(x), 2, 2) F(cbrt(x), 2, 2) F(hypot(x, y), 4, 4) \
    F(exp(x), 3, 3) F(exp2(x), 3, 3) F(exp10(x), 3, 3) F(expm1(x), 3, 3) F(pow(x, y), 16, 16) \
    F(log(x), 3, 3) F(log2(x), 3, 3) F(log10(x), 3, 3) F(log1p(x), 2, 2) F(logb(x), 0, 0) \
    F(sin(x), 4, 4) F(cos(x), 4, 4) F(tan(x), 5, 5) F(asin(x), 4, 4) F(acos(x), 4, 4) F(atan(x), 5, 5) \
    F(atan2(x, y), 6, 6) F(sinh(x), 4, 4) F(cosh(x), 4, 4) F(tanh(x), 5, 5) F(asinh(x), 4, 4) F(acosh(x), 4, 4) \
    F(atanh(x), 5, 5) F(erf(x), 16, 16) F(erfc(x), 16, 16) F(tgamma(fabs(x)), 16, 16) \
    F(floor(x), 0, 0) F(ceil(x), 0, 0) F(trunc(x), 0, 0) F(rint(x), 0, 0) F(round(x), 0, 0) \
    F(fmod(x, y), 0, 0) F(remainder(x, y), 0, 0) F(fdim(x, y), 0.5, 0.5) F(copysign(x, y), 0, 0) \
    F(fmin(x, y), 0, 0) F(fmax(x, y), 0, 0) F(ldexp(x, n), 0.5, 0.5) F(frexp(x, &n), 0, 0) \
    F((frexp(x, &n), x - x == 0 ? n : 0), 0, 0)

#ifdef __HIP__
template <class Real>
__device__ void evaluate(int function, const Real* in, Real* out) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x, n = thread % 601 - 300, index = 0;
    Real x = in[2 * thread], y = in[2 * thread + 1];
#define EVALUATE(expression, ...) \
    if (function == index++) out[thread] = expression;
    FUNCTIONS(EVALUATE)
}

extern "C" __global__ void single(int function, const float* in, float* out) {
    evaluate(function, in, out);
}

extern "C" __global__ void wide(int function, const double* in, double* out) {
    evaluate(function, in, out);
}
#endif
