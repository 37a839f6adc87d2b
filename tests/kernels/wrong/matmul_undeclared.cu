// Wrong as it stands: right only for dense rows, in whole tiles of 32.
#include "mlpc/ops.cuh"
__global__ void sgemm(int N, int K, const float *A, const float *B, float *C) {
    int row = blockIdx.x * 32 + threadIdx.y, col = blockIdx.y * 32 + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
}
static void f(Matmul p) {
    sgemm<<<dim3(ceil_div(p.M, 32), ceil_div(p.N, 32)), dim3(32, 32), 0, p.stream>>>(p.N, p.K, (const float *)p.a,
                                                                                     (const float *)p.b, p.c);
}
VERSION("mine", f, 0, "x");
