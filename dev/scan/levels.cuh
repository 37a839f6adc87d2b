// How a scan of one block's tile becomes a scan of any length. Blocks cannot wait for each other, so it takes three
// steps: scan each tile alone, scan the tiles' totals, and add to each tile the total of all before it. Every element
// is read twice and written twice.
#ifndef DEV_SCAN_LEVELS_CUH
#define DEV_SCAN_LEVELS_CUH

#include "op.cuh"

constexpr int THREADS = 256;

// Scans the block's tile of p.in into p.out, which may be the same memory, and writes totals[blockIdx.x].
using TileKernel = void (*)(Scan p, float *totals);

// Block b finishes tile b + 1, since the first tile has nothing before it.
static __global__ void add_totals_kernel(float *out, const float *scanned_totals, int count, int tile) {
    int first = (blockIdx.x + 1) * tile, end = min(count, first + tile);
    float before = scanned_totals[blockIdx.x];
    for (int i = first + threadIdx.x; i < end; i += THREADS) out[i] += before;
}

inline void scan_by_levels(Scan p, TileKernel kernel, int tile) {
    int tiles = ceil_div(p.count, tile);
    float *totals = (float *)p.workspace;
    kernel<<<tiles, THREADS, 0, p.stream>>>(p, totals);
    if (tiles == 1) return;
    scan_by_levels(Scan{totals, totals, tiles, totals + round_up(tiles, 4), p.stream}, kernel, tile);
    add_totals_kernel<<<tiles - 1, THREADS, 0, p.stream>>>(p.out, totals, p.count, tile);
}

#endif
