// A thread an output. Say here what limits that, and what you changed.
// The operands are described in mlpc/ops.cuh. This does the forward layout alone, c (M,N) = a (M,K) * b (N,K)^T. For
// all three, read through p.a_index(m, k) and p.b_index(k, n), and put 0 for FORWARD_ONLY.
#include "mlpc/ops.cuh"

constexpr int TILE = 16;

__global__ void template_kernel(Matmul p) {
    int m = blockIdx.x * TILE + threadIdx.y, n = blockIdx.y * TILE + threadIdx.x;
    if (m >= p.M || n >= p.N) return;
    const float *a = (const float *)p.a + (size_t)m * p.lda, *b = (const float *)p.b + (size_t)n * p.ldb;
    float sum = 0;
    for (int k = 0; k < p.K; k++) sum += a[k] * b[k];
    p.c[(size_t)m * p.ldc + n] = sum;
}

static void matmul_template(Matmul p) {
    dim3 grid(ceil_div(p.M, TILE), ceil_div(p.N, TILE)), block(TILE, TILE);
    template_kernel<<<grid, block, 0, p.stream>>>(p);
}

VERSION("template", matmul_template, FORWARD_ONLY, "my own kernel");
