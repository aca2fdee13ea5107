// Every thread of a 3-D grid of 3-D blocks writes down where it is.

#include "check.h"

__global__ void locate(unsigned *places) {
    unsigned x = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
    unsigned y = blockIdx.y * blockDim.y + threadIdx.y, height = gridDim.y * blockDim.y;
    unsigned z = blockIdx.z * blockDim.z + threadIdx.z, depth = gridDim.z * blockDim.z;
    places[(z * height + y) * width + x] += depth << 24 | z << 16 | y << 8 | x;
}

int main() {
    std::vector<unsigned> expected;
    for (unsigned z = 0; z < 5 * 3; z++)
        for (unsigned y = 0; y < 4 * 5; y++)
            for (unsigned x = 0; x < 3 * 7; x++) expected.push_back(15 << 24 | z << 16 | y << 8 | x);

    DeviceArray<unsigned> places(expected.size());
    locate<<<dim3(3, 4, 5), dim3(7, 5, 3)>>>(places.data);
    EXPECT(places.read() == expected);
}
