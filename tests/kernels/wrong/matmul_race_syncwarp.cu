// A race: __syncwarp where the whole block must wait.
#include "mlpc/ops.cuh"
#define TILE 16
__global__ void k(Matmul p) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    const float *A = (const float *)p.a, *B = (const float *)p.b;
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int t = 0; t < p.K; t += TILE) {
        As[ty][tx] = row < p.M && t + tx < p.K ? A[p.a_index(row, t + tx)] : 0;
        Bs[ty][tx] = col < p.N && t + ty < p.K ? B[p.b_index(t + ty, col)] : 0;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < TILE; i++) sum += As[ty][i] * Bs[i][tx];
        __syncthreads();
    }
    if (row < p.M && col < p.N) p.c[row * p.ldc + col] = sum;
}
static void f(Matmul p) { k<<<dim3(ceil_div(p.N, TILE), ceil_div(p.M, TILE)), dim3(TILE, TILE), 0, p.stream>>>(p); }
VERSION("sixteen", f, 0, "x");
