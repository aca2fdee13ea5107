// Kernels that touch each element once.

KERNEL void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL void triad_f64(size_t n, double scalar, const double *__restrict__ b, const double *__restrict__ c,
                      double *__restrict__ a) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x)
        a[i] = b[i] + scalar * c[i];
}

KERNEL void relu_float4(int n, const float4 *in, float4 *out) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        float4 v = in[i];
        out[i] = make_float4(fmaxf(v.x, 0.f), fmaxf(v.y, 0.f), fmaxf(v.z, 0.f), fmaxf(v.w, 0.f));
    }
}

KERNEL void rgb_to_grey(int width, int height, const u8 *rgb, u8 *grey) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;
    grey[i] = (u8)(0.299f * rgb[3 * i] + 0.587f * rgb[3 * i + 1] + 0.114f * rgb[3 * i + 2]);
}

KERNEL void transpose(int width, int height, const float *in, float *out) {
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
}

struct Adam {
    float rate, beta1, beta2, correction1, correction2, epsilon, decay;
};

KERNEL void adam_step(int n, Adam adam, const float *gradients, float *weights, float *means, float *variances) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float g = gradients[i];
    float m = means[i] = adam.beta1 * means[i] + (1.f - adam.beta1) * g;
    float v = variances[i] = adam.beta2 * variances[i] + (1.f - adam.beta2) * g * g;
    float step = (m / adam.correction1) / (sqrtf(v / adam.correction2) + adam.epsilon);
    weights[i] -= adam.rate * (step + adam.decay * weights[i]);
}

KERNEL void bias_gelu_f16(int n, int columns, const __half *in, const __half *bias, __half *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float x = __half2float(in[i]) + __half2float(bias[i % columns]);
    out[i] = __float2half(0.5f * x * (1.f + tanhf(0.7978845608f * (x + 0.044715f * x * x * x))));
}

KERNEL void nchw_to_nhwc(int n, int channels, int height, int width, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int c = i % channels, x = i / channels % width, y = i / channels / width % height;
    int image = i / channels / width / height;
    out[i] = in[((image * channels + c) * height + y) * width + x];
}
