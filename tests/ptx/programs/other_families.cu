// Textures, surfaces and matrices, only for the parser to read as nvcc writes them.

#include <mma.h>

using namespace nvcuda;

__global__ void textures(cudaTextureObject_t texture, cudaSurfaceObject_t surface, float x, float4 *out) {
    bool is_resident;
    out[0] = tex1Dfetch<float4>(texture, 1);
    out[1] = tex2DLod<float4>(texture, x, x, x, &is_resident);
    out[2] = tex3DGrad<float4>(texture, x, x, x, out[0], out[1]);
    out[3] = texCubemapLayered<float4>(texture, x, x, x, is_resident);
    out[4] = tex2Dgather<float4>(texture, x, x, 1);
    surf2DLayeredwrite(surf1Dread<uchar4>(surface, 4, cudaBoundaryModeClamp), surface, 0, 1, 2);
}

__global__ void matrices(const half *in, float *out) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::load_matrix_sync(a, in, 16);
    wmma::load_matrix_sync(b, in, 16);
    wmma::fill_fragment(sum, 0);
    wmma::mma_sync(sum, a, b, sum);
    wmma::store_matrix_sync(out, sum, 16, wmma::mem_row_major);
}
