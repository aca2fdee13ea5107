// Rotates a picture through a filtered texture, checks every pixel on the CPU, and writes rotate.png.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "png.h"

constexpr int side = 128, width = 640, height = 480;

// The place in the picture that a pixel shows: turned by 30 degrees and enlarged 3 times, in normalised coordinates.
__host__ __device__ float2 source_of(int column, int row) {
    const float cosine = 0.8660254f, sine = 0.5f, x = (column - width / 2) / (3.0f * side), y = (row - height / 2) / (3.0f * side);
    return {x * cosine + y * sine + 0.5f, y * cosine - x * sine + 0.5f};
}

__global__ void rotate(cudaTextureObject_t picture, uchar3 *pixels) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    float2 at = source_of(column, row);
    float4 colour = tex2D<float4>(picture, at.x, at.y);
    pixels[row * width + column] = make_uchar3(255 * colour.x + 0.5f, 255 * colour.y + 0.5f, 255 * colour.z + 0.5f);
}

// A red disc on a chequered ground that fades from blue to green.
static uchar4 texel(int x, int y) {
    x = (x + side) % side, y = (y + side) % side;
    if (std::hypot(x - 63.5f, y - 63.5f) < 28) return {230, 60, 50, 255};
    return (x / 16 + y / 16) % 2 ? make_uchar4(245, 240, 225, 255) : make_uchar4(30, 60 + x, 200 - x, 255);
}

// Bilinear filtering, as the CUDA programming guide defines it.
static float filtered(float2 at, int channel) {
    float x = at.x * side - 0.5f, y = at.y * side - 0.5f, a = x - std::floor(x), b = y - std::floor(y);
    auto value = [&](int right, int down) {
        uchar4 colour = texel(std::floor(x) + right, std::floor(y) + down);
        return channel == 0 ? colour.x : channel == 1 ? colour.y : colour.z;
    };
    return (1 - b) * ((1 - a) * value(0, 0) + a * value(1, 0)) + b * ((1 - a) * value(0, 1) + a * value(1, 1));
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    std::vector<uchar4> texels;
    for (int i = 0; i < side * side; i++) texels.push_back(texel(i % side, i / side));
    cudaResourceDesc resource = {cudaResourceTypeArray};
    cudaChannelFormatDesc format = cudaCreateChannelDesc<uchar4>();
    check(cudaMallocArray(&resource.res.array.array, &format, side, side));
    check(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, texels.data(), 4 * side, 4 * side, side, cudaMemcpyHostToDevice));

    cudaTextureDesc sampling = {{cudaAddressModeWrap, cudaAddressModeWrap}, cudaFilterModeLinear, cudaReadModeNormalizedFloat};
    sampling.normalizedCoords = true;
    cudaTextureObject_t picture;
    check(cudaCreateTextureObject(&picture, &resource, &sampling, nullptr));

    std::vector<uint8_t> rgb(3 * width * height);
    uchar3 *pixels;
    check(cudaMalloc(&pixels, rgb.size()));
    rotate<<<dim3(width / 16, height / 16), dim3(16, 16)>>>(picture, pixels);
    check(cudaGetLastError());
    check(cudaMemcpy(rgb.data(), pixels, rgb.size(), cudaMemcpyDeviceToHost));

    // The two weights have 8 bits each, and the result is rounded to a byte.
    int right = 0;
    for (int i = 0; i < width * height; i++) {
        auto is_close = [&](int channel) { return std::abs(rgb[3 * i + channel] - filtered(source_of(i % width, i / width), channel)) < 2.5f; };
        right += is_close(0) && is_close(1) && is_close(2);
    }
    std::printf("%d of %d pixels are right\n", right, width * height);
    return write_png("rotate.png", width, height, rgb) && right == width * height ? 0 : 1;
}
