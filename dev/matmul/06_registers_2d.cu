// `registers_1d` reuses b but still reads a once for each multiply-add. A square of outputs reuses both: 8 values of a
// and 8 of b make an outer product, 16 reads for 64 multiply-adds. The price is a large tile, so this version and the
// next four win on large matrices and lose on small ones, which have fewer tiles than the GPU has SMs.
#include "factor.cuh"

// A block computes BM x BN outputs, BK values of k at a time. A thread computes TM x TN of them.
constexpr int BM = 128, BN = 128, BK = 8, TM = 8, TN = 8, THREADS = BM / TM * (BN / TN);

// The 2 holds a thread to 128 registers, so that two blocks fit an SM: one computes while the other waits for loads.
__global__ void __launch_bounds__(THREADS, 2) registers_2d_kernel(Matmul p) {
    __shared__ float a_tile[BK][BM], b_tile[BK][BN];
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner origin = tile_corner(p, BM, BN);
    int m = threadIdx.x / (BN / TN) * TM, n = threadIdx.x % (BN / TN) * TN; // the thread's first output

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        // A tile now has 1,024 elements for 256 threads, so each thread copies four.
#pragma unroll
        for (int i = 0; i < BM * BK; i += THREADS) {
            Spot in_a = a.piece(BM, BK, 1, i + threadIdx.x);
            a_tile[in_a.k][in_a.row] = a.get(origin.m + in_a.row, k0 + in_a.k);
        }
#pragma unroll
        for (int i = 0; i < BN * BK; i += THREADS) {
            Spot in_b = b.piece(BN, BK, 1, i + threadIdx.x);
            b_tile[in_b.k][in_b.row] = b.get(origin.n + in_b.row, k0 + in_b.k);
        }
        __syncthreads(); // both tiles are written before any thread reads them

        for (int k = 0; k < BK; k++) {
            float a_regs[TM], b_regs[TN];
            for (int i = 0; i < TM; i++) a_regs[i] = a_tile[k][m + i];
            for (int j = 0; j < TN; j++) b_regs[j] = b_tile[k][n + j];
            for (int i = 0; i < TM; i++) // the outer product, which touches only registers
                for (int j = 0; j < TN; j++) sums[i][j] += a_regs[i] * b_regs[j];
        }
        __syncthreads(); // every thread has read the tiles before the next ones overwrite them
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
        for (int j = 0; j < TN; j++) store_output(p, origin.m + m + i, origin.n + n + j, sums[i][j]);
}

static void matmul_registers_2d(Matmul p) { registers_2d_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("registers_2d", matmul_registers_2d, 0, "8x8 outputs a thread");
