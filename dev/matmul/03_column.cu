// In `row` a warp's addresses were a row apart. Give a thread a column instead, and they are neighbours: the hardware
// *coalesces* the warp's 32 accesses into one. That holds for c, and for b in the two backward layouts. Going forward b
// is transposed and nothing is gained: coalescing depends on the layout as much as on the kernel.
// There are still far too few threads, so this too loses to `naive`.
#include "mlpc/ops.cuh"

constexpr int THREADS = 32;

__global__ void column_kernel(Matmul p) {
    const float *a = (const float *)p.a, *b = (const float *)p.b;
    int n = blockIdx.x * THREADS + threadIdx.x;
    if (n >= p.N) return;
    for (int m = 0; m < p.M; m++) {
        float sum = 0;
        for (int k = 0; k < p.K; k++) sum += a[p.a_index(m, k)] * b[p.b_index(k, n)];
        p.c[(size_t)m * p.ldc + n] = sum;
    }
}

static void matmul_column(Matmul p) { column_kernel<<<ceil_div(p.N, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("column", matmul_column, 0, "a thread a column of c: coalescing (loses)");
