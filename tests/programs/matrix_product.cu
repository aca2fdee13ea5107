// A product in shared-memory tiles, with sizes that are no multiple of the tile.

#include "check.h"

constexpr int tile = 16, rows = 70, inner = 45, columns = 52;

__global__ void multiply(const float *a, const float *b, float *product) {
    __shared__ float a_tile[tile][tile], b_tile[tile][tile];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
    float sum = 0;
    for (int start = 0; start < inner; start += tile) {
        a_tile[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        b_tile[y][x] = column < columns && start + y < inner ? b[(start + y) * columns + column] : 0;
        __syncthreads();
        for (int k = 0; k < tile; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < rows && column < columns) product[row * columns + column] = sum;
}

int main() {
    auto a = random_numbers<float>(rows * inner, -9, 9), b = random_numbers<float>(inner * columns, -9, 9);
    std::vector<float> expected(rows * columns);
    for (int i = 0; i < rows * columns; i++)
        for (int k = 0; k < inner; k++) expected[i] += a[i / columns * inner + k] * b[k * columns + i % columns];

    DeviceArray<float> device_a(a), device_b(b), product(expected.size());
    dim3 grid((columns + tile - 1) / tile, (rows + tile - 1) / tile);
    multiply<<<grid, dim3(tile, tile)>>>(device_a.data, device_b.data, product.data);
    EXPECT(product.read() == expected);
}
