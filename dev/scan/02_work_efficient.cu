// `hillis_steele` makes n log2(n) additions where a loop makes n. A tree makes 2n (Brent and Kung, 1982). Going up, it
// is a reduction that keeps its partial sums. Coming down, each finished prefix completes the partial sum half a span
// to its right. The price is twice the rounds, with most threads idle and strides that conflict in the banks.
#include "levels.cuh"

constexpr int TILE = 2 * THREADS;

__global__ void work_efficient_kernel(Scan p, float *totals) {
    __shared__ float sums[TILE];
    int t = threadIdx.x, first = blockIdx.x * TILE;
    for (int i = t; i < TILE; i += THREADS) sums[i] = first + i < p.count ? p.in[first + i] : 0;

    // Up: the last element of each run of 2, 4, 8, ... gets that run's sum.
    for (int half = 1; half < TILE; half *= 2) {
        __syncthreads(); // the sums of both halves are written
        int last = (t + 1) * 2 * half - 1;
        if (last < TILE) sums[last] += sums[last - half];
    }
    // Down: the last element of each run is finished, and finishes the middle of the next run.
    for (int half = TILE / 4; half > 0; half /= 2) {
        __syncthreads(); // the longer runs' prefixes are written
        int last = (t + 1) * 2 * half - 1;
        if (last + half < TILE) sums[last + half] += sums[last];
    }
    __syncthreads(); // every prefix is written

    for (int i = t; i < TILE && first + i < p.count; i += THREADS) p.out[first + i] = sums[i];
    if (t == 0) totals[blockIdx.x] = sums[TILE - 1];
}

static void scan_work_efficient(Scan p) { scan_by_levels(p, work_efficient_kernel, TILE); }

VERSION("work_efficient", scan_work_efficient, 0, "up a tree and down again: 2n additions");
