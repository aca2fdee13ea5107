// Draws a part of the Mandelbrot set on the GPU, checks every pixel on the CPU, and writes mandelbrot.png.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "png.h"

constexpr int width = 960, height = 640, max_steps = 255;

// With explicit fused operations, both processors round alike.
__host__ __device__ int steps_to_escape(int column, int row) {
    const float cx = fmaf(column - width / 2, 0.0032f, -0.7f), cy = (row - height / 2) * 0.0032f;
    float x = 0, y = 0;
    int steps = 0;
    for (; steps < max_steps && fmaf(x, x, y * y) < 16; steps++) {
        float next_x = fmaf(x, x, fmaf(-y, y, cx));
        y = fmaf(x + x, y, cy);
        x = next_x;
    }
    return steps;
}

__global__ void draw(uint8_t *steps) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    steps[row * width + column] = steps_to_escape(column, row);
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    std::vector<uint8_t> steps(width * height), rgb;
    uint8_t *device_steps;
    check(cudaMalloc(&device_steps, steps.size()));
    draw<<<dim3(width / 16, height / 16), dim3(16, 16)>>>(device_steps);
    check(cudaGetLastError());
    check(cudaMemcpy(steps.data(), device_steps, steps.size(), cudaMemcpyDeviceToHost));

    int right = 0;
    for (int i = 0; i < width * height; i++) {
        right += steps[i] == steps_to_escape(i % width, i / width);
        for (float phase : {3.0f, 3.5f, 4.1f})
            rgb.push_back(steps[i] == max_steps ? 0 : 127.5f * (1 + std::cos(phase + 0.55f * std::sqrt(steps[i]) - 0.4f)));
    }
    std::printf("%d of %d pixels are right\n", right, width * height);
    return write_png("mandelbrot.png", width, height, rgb) && right == width * height ? 0 : 1;
}
