// At batch 1 there is nothing for a tile to reuse: each weight is read once, and all but one row of every tile is
// padding. What is left is to read b in memory order with as many threads as possible. That takes two kernels, since b
// is stored along k going forward and along n going backward.
// A larger batch is done a row at a time, reading all of b again for each, and loses.
#include "factor.cuh"

constexpr int THREADS = 256, WARPS = THREADS / 32;

// Forward, y = W x: a warp an output. Its lanes run along one row of W, then add up their sums by shuffles.
__global__ void dot_rows_kernel(Matmul p) {
    Corner origin = tile_corner(p, 1, WARPS);
    int n = origin.n + threadIdx.x / 32, lane = threadIdx.x % 32;
    if (n >= p.N) return; // the whole warp leaves, so no shuffle misses a lane
    const float *x = left_factor(p).at(origin.m, 0), *w = right_factor(p).at(n, 0);
    float sum = 0;
#pragma unroll 8
    for (int k = lane; k < p.K; k += 32) sum += x[k] * w[k];
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    if (lane == 0) store_output(p, origin.m, n, sum);
}

// Backward, a weighted sum of the rows of b. Threads run along n in x, and split k in y.
__global__ void add_rows_kernel(Matmul p) {
    __shared__ float partial[THREADS];
    const float *a = (const float *)p.a, *b = (const float *)p.b;
    Corner origin = tile_corner(p, 1, blockDim.x);
    int n = origin.n + threadIdx.x;
    float sum = 0;
    if (n < p.N)
        for (int k = threadIdx.y; k < p.K; k += blockDim.y) sum += a[p.a_index(origin.m, k)] * b[(size_t)k * p.ldb + n];
    partial[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads(); // every partial sum is written before any is added
    if (threadIdx.y > 0) return;
    for (unsigned y = 1; y < blockDim.y; y++) sum += partial[y * blockDim.x + threadIdx.x];
    store_output(p, origin.m, n, sum);
}

static void matmul_matvec(Matmul p) {
    // The weight gradient of one example has K = 1: an outer product, with no sum to split.
    dim3 block = p.K < WARPS ? dim3(THREADS, 1) : dim3(32, WARPS);
    if (p.layout == FORWARD) dot_rows_kernel<<<tile_count(p, 1, WARPS), THREADS, 0, p.stream>>>(p);
    else add_rows_kernel<<<tile_count(p, 1, block.x), block, 0, p.stream>>>(p);
}

VERSION("matvec", matmul_matvec, 0, "matrix times vector, for batch 1");
