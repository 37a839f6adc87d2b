// The same additions, now given to the first threads of the block, so that whole warps work or rest. But neighbouring
// lanes touch addresses 2, 4, 8... words apart, and shared memory has 32 banks: up to 8 lanes queue for one. So this
// loses: the conflicts cost more than the idle lanes did.
#include "passes.cuh"

__global__ void strided_kernel(Reduce p) {
    __shared__ float values[THREADS];
    int t = threadIdx.x;
    values[t] = element(p, my_chunk(p) * THREADS + t);
    for (int stride = 1; stride < THREADS; stride *= 2) {
        __syncthreads(); // the step before is written
        int i = 2 * stride * t;
        if (i < THREADS) values[i] += values[i + stride];
    }
    if (t == 0) p.sums[blockIdx.x] = values[0];
}

static void reduce_strided(Reduce p) { run_passes(p, strided_kernel, THREADS); }

VERSION("strided", reduce_strided, 0, "an interleaved tree, with bank conflicts");
