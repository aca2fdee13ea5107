extern "C" __global__ void saxpy(int count, float factor, const float *x, float *y) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] += factor * x[index];
}
