// Shared memory is read by warps, and lanes that ask for the same address share the read. So what counts is the shape
// of a *warp's* outputs. In `float4` that was a strip of 16 x 128: 144 values read for 2,048 multiply-adds. Here a warp
// has a square of 64 x 64, and reads 128 values for 4,096. The tiling now has three levels: block, warp and thread.
// On its own this gains little. With 128 sums a thread, only half as many warps fit an SM to hide the latency of
// memory, and it takes twice the BK to make up for that. It pays once the next version removes the waits.
#include "quads.cuh"

constexpr int BM = 128, BN = 128, BK = 32; // a block's outputs, and the k that it takes at a time
constexpr int WM = 64, WN = 64;            // a warp's outputs
constexpr int THREADS = BM / WM * (BN / WN) * 32;
// A warp's lanes form a grid of 4 x 8, each with 4 x 4 outputs. That covers a subtile of 16 x 32, and they repeat it
// 4 times down and twice across to fill the warp's tile.
constexpr int LANES_M = 4, LANES_N = 8, SUB_M = 4 * LANES_M, SUB_N = 4 * LANES_N;
constexpr int TM = WM / LANES_M, TN = WN / LANES_N; // so a thread has 16 x 8 outputs

__global__ void __launch_bounds__(THREADS, 2) warp_tiles_kernel(Matmul p) {
    // The padded tiles of `float4`, as values[k][row]. Their load() is its load_tile().
    __shared__ FloatSlab<BM, BK> a_tile;
    __shared__ FloatSlab<BN, BK> b_tile;
    Corner origin = tile_corner(p, BM, BN);
    // The thread's first output: where its warp's tile is in the block's, plus where its lane is in the first subtile.
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = warp / (BN / WN) * WM + lane / LANES_N * 4;
    int n = warp % (BN / WN) * WN + lane % LANES_N * 4;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        a_tile.load<THREADS>(left_factor(p), origin.m, k0);
        b_tile.load<THREADS>(right_factor(p), origin.n, k0);
        __syncthreads(); // both tiles are written before any thread reads them

#pragma unroll 8
        for (int k = 0; k < BK; k++) {
            // A float4 for each subtile down, which 8 lanes share, and one for each across, which 4 lanes share.
            alignas(16) float a_regs[TM], b_regs[TN];
            for (int i = 0; i < TM; i += 4)
                *(float4 *)&a_regs[i] = *(const float4 *)&a_tile.values[k][m + i / 4 * SUB_M];
            for (int j = 0; j < TN; j += 4)
                *(float4 *)&b_regs[j] = *(const float4 *)&b_tile.values[k][n + j / 4 * SUB_N];
            for (int i = 0; i < TM; i++)
                for (int j = 0; j < TN; j++) sums[i][j] += a_regs[i] * b_regs[j];
        }
        __syncthreads(); // every thread has read the tiles before the next ones overwrite them
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
        for (int j = 0; j < TN; j += 4) {
            // Adding 0 keeps the sums clear of register bank conflicts, as in `float4`.
            float4 four = make_float4(sums[i][j] + 0, sums[i][j + 1] + 0, sums[i][j + 2] + 0, sums[i][j + 3] + 0);
            store_quad(p, origin.m + m + i / 4 * SUB_M + i % 4, origin.n + n + j / 4 * SUB_N, four);
        }
}

static void matmul_warp_tiles(Matmul p) { warp_tiles_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("warp_tiles", matmul_warp_tiles, 0, "64x64 outputs a warp");
