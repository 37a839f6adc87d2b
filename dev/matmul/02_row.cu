// `naive` does very little in each thread. Here a thread computes a whole row of c, as a CPU core would. It loses,
// badly, for two reasons. A batch of 32 makes 32 threads, and a GPU hides the wait for memory only when it has tens of
// thousands. And neighbouring threads work on different rows, so a warp's 32 addresses in c, and in a unless it is
// transposed, lie in 32 cache lines.
#include "mlpc/ops.cuh"

constexpr int THREADS = 32; // small blocks spread the few threads over more SMs

__global__ void row_kernel(Matmul p) {
    const float *a = (const float *)p.a, *b = (const float *)p.b;
    int m = blockIdx.x * THREADS + threadIdx.x;
    if (m >= p.M) return;
    for (int n = 0; n < p.N; n++) {
        float sum = 0;
        for (int k = 0; k < p.K; k++) sum += a[p.a_index(m, k)] * b[p.b_index(k, n)];
        p.c[(size_t)m * p.ldc + n] = sum;
    }
}

static void matmul_row(Matmul p) { row_kernel<<<ceil_div(p.M, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("row", matmul_row, 0, "a thread a row of c (loses)");
