// One thread walked a whole row. Now a block shares it, so the reads coalesce, and the threads combine their maxima and
// sums in shared memory. That wins on wide rows. On 10 classes it loses: most threads have no column, and all of them
// wait at 18 barriers. The next step, a warp a row with shuffles and no barrier, is `warp` in train_mlp.cu.
#include "mlpc/ops.cuh"

constexpr int THREADS = 128;

// Every thread brings a value, and all get the combination.
template <class Combine>
__device__ float across_block(float value, Combine combine) {
    __shared__ float values[THREADS];
    int t = threadIdx.x;
    values[t] = value;
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads(); // the round before is written
        if (t < half) values[t] = combine(values[t], values[t + half]);
    }
    __syncthreads(); // the last round is written
    value = values[0];
    __syncthreads(); // and read, before another call overwrites it
    return value;
}

__global__ void block_kernel(Softmax p) {
    size_t start = (size_t)blockIdx.x * p.cols;
    const float *logits = p.logits + start;
    float top = -INFINITY, sum = 0;
    for (int j = threadIdx.x; j < p.cols; j += THREADS) top = fmaxf(top, logits[j]);
    top = across_block(top, [](float a, float b) { return fmaxf(a, b); });
    for (int j = threadIdx.x; j < p.cols; j += THREADS) sum += expf(logits[j] - top);
    sum = across_block(sum, [](float a, float b) { return a + b; });
    for (int j = threadIdx.x; j < p.cols; j += THREADS) p.probs[start + j] = expf(logits[j] - top) / sum;
}

static void softmax_block(Softmax p) { block_kernel<<<p.rows, THREADS, 0, p.stream>>>(p); }

VERSION("block", softmax_block, 0, "a block a row, reduced in shared memory");
