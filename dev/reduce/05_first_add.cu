// Each thread adds two rows as it loads them. That halves the blocks, and so the trees, for the same bytes.
#include "passes.cuh"

__global__ void first_add_kernel(Reduce p) {
    __shared__ float values[THREADS];
    int row = my_chunk(p) * 2 * THREADS + threadIdx.x;
    values[threadIdx.x] = element(p, row) + element(p, row + THREADS);
    fold(values, 1);
    if (threadIdx.x == 0) p.sums[blockIdx.x] = values[0];
}

static void reduce_first_add(Reduce p) { run_passes(p, first_add_kernel, 2 * THREADS); }

VERSION("first_add", reduce_first_add, 0, "the first addition is done on loading");
