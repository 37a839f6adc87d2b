// One thread walked a whole row. Now a block shares it, so the reads coalesce, and the threads combine their maxima and
// sums in shared memory. That wins on wide rows. On 10 classes it loses: most threads have no column, and all of them
// wait at 18 barriers. The next step, a warp a row with shuffles and no barrier, is `warp` in train_mlp.cu.
#include "mlpc/ops.cuh"

constexpr int THREADS = 128;

// Reduces one value from each thread, and gives the result to all of them.
template <class Combine>
__device__ float block_reduce(float value, Combine combine) {
    __shared__ float values[THREADS];
    int t = threadIdx.x;
    values[t] = value;
    for (int stride = THREADS / 2; stride > 0; stride /= 2) {
        __syncthreads(); // the step before is written
        if (t < stride) values[t] = combine(values[t], values[t + stride]);
    }
    __syncthreads(); // the last step is written
    value = values[0];
    __syncthreads(); // and read, before another call overwrites it
    return value;
}

__global__ void block_kernel(Softmax p) {
    size_t start = (size_t)blockIdx.x * p.cols;
    const float *logits = p.logits + start;
    float row_max = -INFINITY, sum = 0;
    for (int j = threadIdx.x; j < p.cols; j += THREADS) row_max = fmaxf(row_max, logits[j]);
    row_max = block_reduce(row_max, [](float a, float b) { return fmaxf(a, b); });
    for (int j = threadIdx.x; j < p.cols; j += THREADS) sum += expf(logits[j] - row_max);
    sum = block_reduce(sum, [](float a, float b) { return a + b; });
    for (int j = threadIdx.x; j < p.cols; j += THREADS) p.probs[start + j] = expf(logits[j] - row_max) / sum;
}

static void softmax_block(Softmax p) { block_kernel<<<p.rows, THREADS, 0, p.stream>>>(p); }

VERSION("block", softmax_block, 0, "a block a row, reduced in shared memory");
