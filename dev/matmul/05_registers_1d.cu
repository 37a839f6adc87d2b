// `tiled` reads shared memory twice for each multiply-add, and shared memory is now the limit. Here a thread computes
// a column of 8 outputs. It keeps one value of b in a register and uses it 8 times: 9 reads for 8 multiply-adds.
#include "factor.cuh"

// A block computes BM x BN outputs, BK values of k at a time. A thread computes TM of them.
constexpr int BM = 64, BN = 64, BK = 8, TM = 8, THREADS = BM / TM * BN;
static_assert(BM * BK == THREADS && BN * BK == THREADS, "each thread copies one element of each tile");

__global__ void __launch_bounds__(THREADS) registers_1d_kernel(Matmul p) {
    __shared__ float a_tile[BK][BM], b_tile[BK][BN];
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner origin = tile_corner(p, BM, BN);
    // A warp has one m and 32 neighbouring n: its read of a_tile is a broadcast, and that of b_tile takes each bank
    // once.
    int m = threadIdx.x / BN * TM, n = threadIdx.x % BN;

    float sums[TM] = {}; // in registers, since every index is a constant once the loops are unrolled
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        Spot in_a = a.piece(BM, BK, 1, threadIdx.x);
        a_tile[in_a.k][in_a.row] = a.get(origin.m + in_a.row, k0 + in_a.k);
        Spot in_b = b.piece(BN, BK, 1, threadIdx.x);
        b_tile[in_b.k][in_b.row] = b.get(origin.n + in_b.row, k0 + in_b.k);
        __syncthreads(); // both tiles are written before any thread reads them

        for (int k = 0; k < BK; k++) {
            float b_reg = b_tile[k][n]; // read once, used TM times
            for (int i = 0; i < TM; i++) sums[i] += a_tile[k][m + i] * b_reg;
        }
        __syncthreads(); // every thread has read the tiles before the next ones overwrite them
    }
    for (int i = 0; i < TM; i++) store_output(p, origin.m + m + i, origin.n + n, sums[i]); // checks the edges of c
}

static void matmul_registers_1d(Matmul p) { registers_1d_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("registers_1d", matmul_registers_1d, 0, "8 outputs a thread");
