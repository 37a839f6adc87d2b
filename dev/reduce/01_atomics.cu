// A thread an element, added to its column's sum atomically. Additions to one address are serialized, so a single
// column is summed one element at a time. Their order changes from run to run, and the last bits of the sum with it.
#include "mlpc/gpu.cuh"
#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

__global__ void atomics_kernel(Reduce p) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < p.rows * p.cols) atomicAdd(&p.sums[i % p.cols], p.in[i]);
}

static void reduce_atomics(Reduce p) {
    CUDA_CHECK(cudaMemsetAsync(p.sums, 0, p.cols * sizeof(float), p.stream));
    atomics_kernel<<<ceil_div(p.rows * p.cols, THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("atomics", reduce_atomics, 0, "an atomicAdd an element");
