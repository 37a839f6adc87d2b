// Exercise 6: sums (cols) = in (rows,cols) summed over its rows. There are two races here. Cure both, and keep the
// tree.
#include "mlpc/gpu.cuh"
#include "mlpc/ops.cuh"

const int THREADS = 256;

// Every thread gets the sum of `value` over its block.
__device__ float block_sum(float value) {
    __shared__ float values[THREADS];
    int t = threadIdx.x;
    values[t] = value;
    __syncthreads(); // the values are written
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (t < half) values[t] += values[t + half];
    }
    return values[0];
}

// A block sums THREADS rows of one column, and adds the result to that column's sum.
__global__ void tree_kernel(Reduce p) {
    int col = blockIdx.x % p.cols, row = blockIdx.x / p.cols * THREADS + threadIdx.x;
    float sum = block_sum(row < p.rows ? p.in[(size_t)row * p.cols + col] : 0);
    if (threadIdx.x == 0) p.sums[col] += sum;
}

static void reduce_mine(Reduce p) {
    CUDA_CHECK(cudaMemsetAsync(p.sums, 0, p.cols * sizeof(float), p.stream));
    tree_kernel<<<ceil_div(p.rows, THREADS) * p.cols, THREADS, 0, p.stream>>>(p);
}

VERSION("mine", reduce_mine, 0, "exercise 6");
