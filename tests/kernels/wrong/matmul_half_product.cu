// Wrong: each product is rounded to fp16 before it is added.
#include "mlpc/ops.cuh"
#include <cuda_fp16.h>
__global__ void k(Matmul p) {
    int m = blockIdx.x * 16 + threadIdx.y, n = blockIdx.y * 16 + threadIdx.x;
    if (m >= p.M || n >= p.N) return;
    const __half *a = (const __half *)p.a + (size_t)m * p.lda, *b = (const __half *)p.b + (size_t)n * p.ldb;
    float sum = 0;
    for (int k = 0; k < p.K; k++) sum += (float)(a[k] * b[k]);
    p.c[(size_t)m * p.ldc + n] = sum;
}
static void f(Matmul p) { k<<<dim3(ceil_div(p.M, 16), ceil_div(p.N, 16)), dim3(16, 16), 0, p.stream>>>(p); }
VERSION("halves", f, FORWARD_ONLY | TAKES_FP16, "x");
