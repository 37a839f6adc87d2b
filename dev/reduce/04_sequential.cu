// A sum may be taken in any order, so add the upper half onto the lower (fold() in passes.cuh). Neighbouring lanes now
// touch neighbouring words, and the bank conflicts are gone. Half of the threads still load a value and never add.
#include "passes.cuh"

__global__ void sequential_kernel(Reduce p) {
    __shared__ float values[THREADS];
    values[threadIdx.x] = element(p, my_chunk(p) * THREADS + threadIdx.x);
    fold(values, 1);
    if (threadIdx.x == 0) p.sums[blockIdx.x] = values[0];
}

static void reduce_sequential(Reduce p) { run_passes(p, sequential_kernel, THREADS); }

VERSION("sequential", reduce_sequential, 0, "sequential addressing: the tree folds in half");
