// Shared memory is read by warps, and lanes that ask for the same address share the read. So what counts is the shape
// of a *warp's* outputs. In `float4` that was a strip of 16 x 128: 144 values read for 2,048 multiply-adds. Here a warp
// has a square of 64 x 64, and reads 128 values for 4,096. The tile now has three levels: block, warp and thread.
// On its own this gains little. With 128 sums a thread, only half as many warps fit an SM to cover the waits for
// memory, and it takes slabs twice as deep to make up for that. It pays once the next version removes the waits.
#include "quads.cuh"

constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, THREADS = BM / WM * (BN / WN) * 32;
constexpr int LANES_M = 4, LANES_N = 8; // a warp's lanes cover 16 x 32 outputs, and repeat that to fill its square

__global__ void __launch_bounds__(THREADS, 2) warp_tiles_kernel(Matmul p) {
    Corner tile = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = warp / (BN / WN) * WM + lane / LANES_N * 4, n = warp % (BN / WN) * WN + lane % LANES_N * 4;

    ThreadTile<WM / LANES_M, WN / LANES_N, LANES_M * 4, LANES_N * 4> outputs;
    add_slabs<BM, BN, BK, THREADS>(outputs, p, tile, m, n, 0, p.K);
    outputs.store(p, tile.m + m, tile.n + n);
}

static void matmul_warp_tiles(Matmul p) { warp_tiles_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("warp_tiles", matmul_warp_tiles, 0, "64x64 outputs a warp");
