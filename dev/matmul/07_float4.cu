// `registers_2d` loads and stores a float at a time, and it has *bank conflicts*: shared memory serves one word from
// each of its 32 banks in a cycle, and threads whose columns start 8 floats apart meet in a bank every fourth thread.
// Now everything moves as float4 (see quads.cuh), and a thread's 8 columns are two quads half a tile apart:
//   before   0 0 1 1 2 2 ... 15 15        which thread reads each quad of a line of b
//   now      0 1 2 ... 15 0 1 2 ... 15    neighbours read neighbouring quads, and so use every bank once
#include "quads.cuh"

constexpr int BM = 128, BN = 128, BK = 16, THREADS = 16 * 16;

__global__ void __launch_bounds__(THREADS, 2) float4_kernel(Matmul p) {
    Corner tile = tile_corner(p, BM, BN);
    int m = threadIdx.x / 16 * 4, n = threadIdx.x % 16 * 4;

    ThreadTile<8, 8, BM / 2, BN / 2> outputs;
    add_slabs<BM, BN, BK, THREADS>(outputs, p, tile, m, n, 0, p.K);
    outputs.store(p, tile.m + m, tile.n + n);
}

static void matmul_float4(Matmul p) { float4_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("float4", matmul_float4, 0, "16-byte accesses, no bank conflicts on reads");
