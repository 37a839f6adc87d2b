// What the tree reductions share. A block sums one *chunk* of one column, and the chunks' sums are a shorter matrix,
// which the next pass reduces in turn. That suits a long column. For many short ones, as in a bias gradient, a block's
// reads are a row apart, and `columns` in train_mlp.cu is the way.
#ifndef DEV_REDUCE_PASSES_CUH
#define DEV_REDUCE_PASSES_CUH

#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

// Block b has chunk b / cols of column b % cols, and writes sums[b].
__device__ inline int my_chunk(const Reduce &p) { return blockIdx.x / p.cols; }

// A row of the block's column, or 0 beyond the last.
__device__ inline float element(const Reduce &p, int row) {
    return row < p.rows ? p.in[(size_t)row * p.cols + blockIdx.x % p.cols] : 0;
}

// Lane 0 gets the sum over its warp.
__device__ inline float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
    return value;
}

// Sequential addressing: folds the block's values in half until only the first `left` remain.
__device__ inline void fold(float *values, int left) {
    int t = threadIdx.x;
    __syncthreads(); // the values are written
    for (int stride = THREADS / 2; stride >= left; stride /= 2) {
        if (t < stride) values[t] += values[t + stride];
        __syncthreads(); // this step is written before the next reads it
    }
}

// The passes write to the two halves of the workspace in turn, and the last to p.sums.
inline void run_passes(Reduce p, void (*kernel)(Reduce), int chunk_rows) {
    for (int half = 0;; half ^= 1) {
        int chunks = ceil_div(p.rows, chunk_rows);
        Reduce pass = p;
        if (chunks > 1) pass.sums = (float *)((char *)p.workspace + half * WORKSPACE_BYTES / 2);
        if (chunks > 1 && sizeof(float) * chunks * p.cols > WORKSPACE_BYTES / 2)
            fail("%d x %d is too large for a tree's workspace; use reduce=columns", p.rows, p.cols);
        kernel<<<chunks * p.cols, THREADS, 0, p.stream>>>(pass);
        if (chunks == 1) return;
        p.in = pass.sums, p.rows = chunks;
    }
}

#endif
