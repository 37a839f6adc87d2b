// The last five steps involve one warp, yet the whole block met at a barrier for each. A warp's lanes can read each
// other's registers, so it finishes alone, with no shared memory and no barrier.
#include "passes.cuh"

__global__ void shuffles_kernel(Reduce p) {
    __shared__ float values[THREADS];
    int t = threadIdx.x, row = my_chunk(p) * 2 * THREADS + t;
    values[t] = element(p, row) + element(p, row + THREADS);
    fold(values, 32);
    if (t >= 32) return;
    float sum = warp_sum(values[t]);
    if (t == 0) p.sums[blockIdx.x] = sum;
}

static void reduce_shuffles(Reduce p) { run_passes(p, shuffles_kernel, 2 * THREADS); }

VERSION("shuffles", reduce_shuffles, 0, "the last warp finishes with shuffles");
