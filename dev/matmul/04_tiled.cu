// So far every thread has fetched its own operands, coalesced only if the layout allowed. But the 32 x 32 outputs of a
// tile all use the same 32 rows of each factor. The block now copies those to shared memory, a slab at a time, and each
// value loaded serves 32 threads. Who copies a value need not be who uses it, so the loads coalesce in every layout.
#include "factor.cuh"

constexpr int TILE = 32, THREADS = TILE * TILE;

__global__ void __launch_bounds__(THREADS) tiled_kernel(Matmul p) {
    // Shared memory has 32 banks. The spare column puts the 32 values of a column in 32 different ones.
    __shared__ float a_slab[TILE][TILE + 1], b_slab[TILE][TILE + 1];
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner tile = tile_corner(p, TILE, TILE);
    Spot from_a = a.piece(TILE, TILE, 1, threadIdx.x), from_b = b.piece(TILE, TILE, 1, threadIdx.x);
    int m = threadIdx.x / TILE, n = threadIdx.x % TILE;

    float sum = 0;
    for (int k0 = 0; k0 < p.K; k0 += TILE) {
        a_slab[from_a.k][from_a.row] = a.get(tile.m + from_a.row, k0 + from_a.k);
        b_slab[from_b.k][from_b.row] = b.get(tile.n + from_b.row, k0 + from_b.k);
        __syncthreads(); // the slabs are whole before anyone reads them
        for (int k = 0; k < TILE; k++) sum += a_slab[k][m] * b_slab[k][n];
        __syncthreads(); // and everyone has read them before they are overwritten
    }
    store_output(p, tile.m + m, tile.n + n, sum);
}

static void matmul_tiled(Matmul p) { tiled_kernel<<<tile_count(p, TILE, TILE), THREADS, 0, p.stream>>>(p); }

VERSION("tiled", matmul_tiled, 0, "32x32 tiles in shared memory");
