// Right: half2 loads.
#include "mlpc/ops.cuh"
#include <cuda_fp16.h>
__global__ void k(Matmul p) {
    int m = blockIdx.x * 16 + threadIdx.y, n = blockIdx.y * 16 + threadIdx.x;
    if (m >= p.M || n >= p.N) return;
    const half *a = (const half *)p.a + (size_t)m * p.lda, *b = (const half *)p.b + (size_t)n * p.ldb;
    float sum = 0;
    int k = 0;
    for (; k + 1 < p.K; k += 2) {
        float2 x = __half22float2(*(const half2 *)(a + k)), y = __half22float2(*(const half2 *)(b + k));
        sum += x.x * y.x + x.y * y.y;
    }
    if (k < p.K) sum += __half2float(a[k]) * __half2float(b[k]);
    p.c[(size_t)m * p.ldc + n] = sum;
}
static void f(Matmul p) { k<<<dim3(ceil_div(p.M, 16), ceil_div(p.N, 16)), dim3(16, 16), 0, p.stream>>>(p); }
VERSION("mine", f, FORWARD_ONLY | TAKES_FP16, "x");
