// Kernels whose time goes into floating-point arithmetic.

KERNEL void n_body(int n, const float4 *bodies, float4 *accelerations) {
    __shared__ float4 tile[128];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int start = 0; start < n; start += 128) {
        tile[threadIdx.x] = bodies[start + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 128; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), pull = tile[j].w * inverse * inverse * inverse;
            ax += dx * pull, ay += dy * pull, az += dz * pull;
        }
        __syncthreads();
    }
    accelerations[i] = make_float4(ax, ay, az, 0);
}

KERNEL void lennard_jones_f64(int n, int count, double cutoff, const int *neighbours, const double3 *positions,
                              double3 *forces) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double3 own = positions[i], force = make_double3(0, 0, 0);
    for (int j = 0; j < count; j++) {
        double3 other = positions[neighbours[j * n + i]];
        double dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z, r2 = dx * dx + dy * dy + dz * dz;
        if (r2 > 0 && r2 < cutoff) {
            double inverse2 = 1.0 / r2, inverse6 = inverse2 * inverse2 * inverse2;
            double f = inverse2 * inverse6 * (48.0 * inverse6 - 24.0);
            force.x += dx * f, force.y += dy * f, force.z += dz * f;
        }
    }
    forces[i] = force;
}

__device__ inline float normal_distribution(float d) { return 0.5f * (1.f + erff(d * 0.70710678f)); }

KERNEL void black_scholes(int n, float rate, float volatility, const float *prices, const float *strikes,
                          const float *years, float *calls, float *puts) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float price = prices[i], strike = strikes[i], time = years[i], spread = volatility * sqrtf(time);
    float d1 = (logf(price / strike) + (rate + 0.5f * volatility * volatility) * time) / spread;
    float n1 = normal_distribution(d1), n2 = normal_distribution(d1 - spread), discounted = strike * expf(-rate * time);
    calls[i] = price * n1 - discounted * n2;
    puts[i] = discounted * (1.f - n2) - price * (1.f - n1);
}

KERNEL void fourier_sum(int samples, const float *times, const float *signal, const float *frequencies, float2 *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float frequency = frequencies[i], real = 0, imaginary = 0;
    for (int j = 0; j < samples; j++) {
        float phase = 6.2831853f * frequency * times[j];
        real += signal[j] * cosf(phase), imaginary -= signal[j] * sinf(phase);
    }
    out[i] = make_float2(real, imaginary);
}

KERNEL void gamma_correct(int n, float gamma, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = powf(fminf(fmaxf(in[i], 0.f), 1.f), gamma);
}

KERNEL void haversine_f64(int n, const double2 *from, const double2 *to, double *kilometres) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double2 a = from[i], b = to[i];
    double north = sin(0.5 * (b.x - a.x)), east = sin(0.5 * (b.y - a.y));
    kilometres[i] = 12742.0 * asin(sqrt(north * north + cos(a.x) * cos(b.x) * east * east));
}

KERNEL void mandelbrot(int width, int limit, float x_step, float y_step, int *counts) {
    int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y, count = 0;
    float cx = -2.f + px * x_step, cy = -1.f + py * y_step, x = 0, y = 0;
    while (count < limit && x * x + y * y < 4.f) {
        float next = x * x - y * y + cx;
        y = 2.f * x * y + cy, x = next;
        count++;
    }
    counts[py * width + px] = count;
}
