// `tiled` reads shared memory twice for each multiply-add, and shared memory is now the limit. Here a thread computes
// a column of 8 outputs. It keeps one value of b in a register and uses it 8 times: 9 reads for 8 multiply-adds.
#include "factor.cuh"

constexpr int BM = 64, BN = 64, BK = 8, TM = 8, THREADS = BM / TM * BN;

__global__ void __launch_bounds__(THREADS) registers_1d_kernel(Matmul p) {
    __shared__ float a_slab[BK][BM], b_slab[BK][BN];
    Corner tile = tile_corner(p, BM, BN);
    int m = threadIdx.x / BN * TM, n = threadIdx.x % BN;

    float sums[TM] = {}; // in registers, since every index is a constant once the loops are unrolled
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        load_slab<THREADS>(a_slab, left_factor(p), tile.m, k0);
        load_slab<THREADS>(b_slab, right_factor(p), tile.n, k0);
        __syncthreads(); // written before read
        for (int k = 0; k < BK; k++) {
            float b = b_slab[k][n];
            for (int i = 0; i < TM; i++) sums[i] += a_slab[k][m + i] * b;
        }
        __syncthreads(); // read before overwritten
    }
    for (int i = 0; i < TM; i++) store_output(p, tile.m + m + i, tile.n + n, sums[i]);
}

static void matmul_registers_1d(Matmul p) { registers_1d_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("registers_1d", matmul_registers_1d, 0, "8 outputs a thread");
