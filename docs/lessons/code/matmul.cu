// Lesson 4: c (M,N) = a (M,K) * b (K,N), with a thread for each element of c.
#include "mlpc/ops.cuh"

__global__ void simple_kernel(Matmul p) {
    const float *a = (const float *)p.a, *b = (const float *)p.b;
    int m = blockIdx.x * blockDim.y + threadIdx.y;
    int n = blockIdx.y * blockDim.x + threadIdx.x; // a warp: one m, 32 neighbouring n
    if (m >= p.M || n >= p.N) return;
    float sum = 0;
    for (int k = 0; k < p.K; k++) {
        float from_a = a[p.a_index(m, k)];
        float from_b = b[p.b_index(k, n)];
        sum += from_a * from_b;
    }
    p.c[(size_t)m * p.ldc + n] = sum;
}

static void matmul_simple(Matmul p) {
    dim3 block(32, 8), grid(ceil_div(p.M, 8), ceil_div(p.N, 32));
    simple_kernel<<<grid, block, 0, p.stream>>>(p);
}

VERSION("simple", matmul_simple, 0, "a thread an output");
