// So far every thread has fetched its own operands, coalesced only if the layout allowed. But the 32 x 32 outputs of a
// block all use the same 32 rows of a and 32 columns of b. The block now copies those to shared memory, a *tile* of
// each at a time, and each value loaded serves 32 threads. Who copies a value need not be who uses it, so the loads
// coalesce in every layout.
#include "factor.cuh"

constexpr int TILE = 32, THREADS = TILE * TILE;

__global__ void __launch_bounds__(THREADS) tiled_kernel(Matmul p) {
    // a_tile[k][m] and b_tile[k][n], whatever the layout. Shared memory has 32 banks, and the column of padding puts
    // the 32 values of a column in 32 different ones.
    __shared__ float a_tile[TILE][TILE + 1], b_tile[TILE][TILE + 1];
    // a as (M,K) and b as (N,K). get() knows the layout, and gives 0 beyond the edges.
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner origin = tile_corner(p, TILE, TILE); // the block's first output
    // The element of each tile that this thread copies. Thread i takes the i-th in memory order.
    Spot in_a = a.piece(TILE, TILE, 1, threadIdx.x), in_b = b.piece(TILE, TILE, 1, threadIdx.x);
    int m = threadIdx.x / TILE, n = threadIdx.x % TILE; // the output that it computes, from the origin

    float sum = 0;
    for (int k0 = 0; k0 < p.K; k0 += TILE) {
        a_tile[in_a.k][in_a.row] = a.get(origin.m + in_a.row, k0 + in_a.k);
        b_tile[in_b.k][in_b.row] = b.get(origin.n + in_b.row, k0 + in_b.k);
        __syncthreads(); // a thread reads what others copied, so all must have finished copying

        for (int k = 0; k < TILE; k++) sum += a_tile[k][m] * b_tile[k][n];
        __syncthreads(); // or a fast warp would copy the next tiles over those that a slow one is still reading
    }
    // A thread beyond the edge of c could not return early: the others needed its copies.
    int row = origin.m + m, col = origin.n + n;
    if (row < p.M && col < p.N) p.c[(size_t)row * p.ldc + col] = sum;
}

static void matmul_tiled(Matmul p) { tiled_kernel<<<tile_count(p, TILE, TILE), THREADS, 0, p.stream>>>(p); }

VERSION("tiled", matmul_tiled, 0, "32x32 tiles in shared memory");
