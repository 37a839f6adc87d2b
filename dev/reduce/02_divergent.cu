// Atomics added one at a time. A tree adds pairs, then pairs of pairs: 8 steps for 256 values, in shared memory. The
// threads that work in a step are spread out, so most warps run the addition for a few lanes while the rest idle.
#include "passes.cuh"

__global__ void divergent_kernel(Reduce p) {
    __shared__ float values[THREADS];
    int t = threadIdx.x;
    values[t] = element(p, my_chunk(p) * THREADS + t);
    for (int stride = 1; stride < THREADS; stride *= 2) {
        __syncthreads(); // the step before is written
        if (t % (2 * stride) == 0) values[t] += values[t + stride];
    }
    if (t == 0) p.sums[blockIdx.x] = values[0];
}

static void reduce_divergent(Reduce p) { run_passes(p, divergent_kernel, THREADS); }

VERSION("divergent", reduce_divergent, 0, "an interleaved tree, with divergent warps");
