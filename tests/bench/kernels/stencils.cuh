// Kernels that read each element's neighbours.

KERNEL void jacobi_2d(int nx, int ny, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < nx - 1 && y > 0 && y < ny - 1)
        out[y * nx + x] = 0.25f * (in[y * nx + x - 1] + in[y * nx + x + 1] + in[(y - 1) * nx + x] + in[(y + 1) * nx + x]);
}

KERNEL void heat_3d_f64(int nx, int ny, int nz, double alpha, const double *__restrict__ in, double *__restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1) return;
    int plane = nx * ny, i = plane + y * nx + x;
    double below = in[i - plane], here = in[i];
    for (int z = 1; z < nz - 1; z++, i += plane) {
        double above = in[i + plane];
        out[i] = here + alpha * (in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] + below + above - 6.0 * here);
        below = here, here = above;
    }
}

__constant__ float blur_weights[5][5] = {
    {1, 4, 6, 4, 1}, {4, 16, 24, 16, 4}, {6, 24, 36, 24, 6}, {4, 16, 24, 16, 4}, {1, 4, 6, 4, 1}};

KERNEL void convolution_5x5(int width, int height, const float *in, float *out) {
    __shared__ float tile[20][20];
    int left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int i = threadIdx.y * 16 + threadIdx.x; i < 20 * 20; i += 256) {
        int x = min(max(left + i % 20 - 2, 0), width - 1), y = min(max(top + i / 20 - 2, 0), height - 1);
        tile[i / 20][i % 20] = in[y * width + x];
    }
    __syncthreads();
    float sum = 0;
    for (int dy = 0; dy < 5; dy++)
        for (int dx = 0; dx < 5; dx++) sum += blur_weights[dy][dx] * tile[threadIdx.y + dy][threadIdx.x + dx];
    out[(top + threadIdx.y) * width + left + threadIdx.x] = sum / 256.f;
}

KERNEL void game_of_life(int width, int height, const u8 *cells, u8 *next) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int alive = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            if (dx || dy) alive += cells[(y + dy + height) % height * width + (x + dx + width) % width];
    next[y * width + x] = alive == 3 || (alive == 2 && cells[y * width + x]);
}

KERNEL void resize_bilinear(int width, int height, int new_width, float step, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    float u = x * step, v = y * step;
    int x0 = (int)floorf(u), y0 = (int)floorf(v), x1 = min(x0 + 1, width - 1), y1 = min(y0 + 1, height - 1);
    float s = u - x0, t = v - y0;
    float upper = (1 - s) * in[y0 * width + x0] + s * in[y0 * width + x1];
    float lower = (1 - s) * in[y1 * width + x0] + s * in[y1 * width + x1];
    out[y * new_width + x] = (1 - t) * upper + t * lower;
}
