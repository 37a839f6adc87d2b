// Right: a kernel for dense C = alpha A B + beta C in whole tiles, and the three lines that make it a version.
#include "dev/matmul/textbook.cuh"
#include <cublas_v2.h>
template <int T>
__global__ void sgemm(int M, int N, int K, float alpha, const float *A, const float *B, float beta, float *C) {
    __shared__ float As[T * T], Bs[T * T];
    int x = threadIdx.x % T, y = threadIdx.x / T, row = blockIdx.x * T + y, col = blockIdx.y * T + x;
    float sum = 0;
    for (int first = 0; first < K; first += T) {
        As[y * T + x] = A[row * K + first + x];
        Bs[y * T + x] = B[(first + y) * N + col];
        __syncthreads();
        for (int k = 0; k < T; k++) sum += As[y * T + k] * Bs[k * T + x];
        __syncthreads();
    }
    C[row * N + col] = alpha * sum + beta * C[row * N + col];
}
static void launch(Textbook p) {
    sgemm<16><<<dim3(p.M / 16, p.N / 16), 256, 0, p.stream>>>(p.M, p.N, p.K, 1, p.A, p.B, 0, p.C);
}
TEXTBOOK_MATMUL("sgemm", launch, 16);
