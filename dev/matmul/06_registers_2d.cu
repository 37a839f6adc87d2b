// `registers_1d` reuses b but still reads a once for each multiply-add. A square of outputs reuses both: 8 values of a
// and 8 of b make an outer product, 16 reads for 64 multiply-adds. The price is a large tile, so this version and the
// next four win on large matrices and lose on small ones, which have fewer tiles than the GPU has SMs.
#include "factor.cuh"

constexpr int BM = 128, BN = 128, BK = 8, TM = 8, TN = 8, THREADS = BM / TM * (BN / TN);

__global__ void __launch_bounds__(THREADS, 2) registers_2d_kernel(Matmul p) {
    __shared__ float a_slab[BK][BM], b_slab[BK][BN];
    Corner tile = tile_corner(p, BM, BN);
    int m = threadIdx.x / (BN / TN) * TM, n = threadIdx.x % (BN / TN) * TN;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        load_slab<THREADS>(a_slab, left_factor(p), tile.m, k0);
        load_slab<THREADS>(b_slab, right_factor(p), tile.n, k0);
        __syncthreads(); // written before read
        for (int k = 0; k < BK; k++) {
            float a[TM], b[TN];
            for (int i = 0; i < TM; i++) a[i] = a_slab[k][m + i];
            for (int j = 0; j < TN; j++) b[j] = b_slab[k][n + j];
            for (int i = 0; i < TM; i++)
                for (int j = 0; j < TN; j++) sums[i][j] += a[i] * b[j];
        }
        __syncthreads(); // read before overwritten
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
        for (int j = 0; j < TN; j++) store_output(p, tile.m + m + i, tile.n + n + j, sums[i][j]);
}

static void matmul_registers_2d(Matmul p) { registers_2d_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("registers_2d", matmul_registers_2d, 0, "8x8 outputs a thread");
