// A thread for each element of c: the two outer loops of the CPU's matmul become the grid, and the loop over k stays.
// Each multiply-add waits for two loads from global memory. Going forward it is worse still: b is stored (N,K), so the
// 32 threads of a warp read from 32 different cache lines.
#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

__global__ void naive_kernel(Matmul p) {
    const float *a = (const float *)p.a, *b = (const float *)p.b;
    size_t i = (size_t)blockIdx.x * THREADS + threadIdx.x;
    int m = i / p.N, n = i % p.N;
    if (m >= p.M) return;
    float sum = 0;
    for (int k = 0; k < p.K; k++) sum += a[p.a_index(m, k)] * b[p.b_index(k, n)];
    p.c[(size_t)m * p.ldc + n] = sum;
}

static void matmul_naive(Matmul p) {
    unsigned blocks = ((size_t)p.M * p.N + THREADS - 1) / THREADS;
    naive_kernel<<<blocks, THREADS, 0, p.stream>>>(p);
}

VERSION("naive", matmul_naive, 0, "a thread an output");
