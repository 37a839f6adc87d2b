// A thread a row, in the reference's three passes. Neighbouring threads read addresses a whole row apart, so wide rows
// do not coalesce, and a batch of 32 keeps one warp of the whole GPU busy.
#include "mlpc/ops.cuh"

constexpr int THREADS = 128;

__global__ void thread_kernel(Softmax p) {
    size_t row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= (size_t)p.rows) return;
    const float *logits = p.logits + row * p.cols;
    // expf overflows just above 88, so shift by the maximum; it cancels in the ratio.
    float row_max = -INFINITY, sum = 0;
    for (int j = 0; j < p.cols; j++) row_max = fmaxf(row_max, logits[j]);
    for (int j = 0; j < p.cols; j++) sum += expf(logits[j] - row_max);
    for (int j = 0; j < p.cols; j++) p.probs[row * p.cols + j] = expf(logits[j] - row_max) / sum;
}

static void softmax_thread(Softmax p) { thread_kernel<<<ceil_div(p.rows, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("thread", softmax_thread, 0, "a thread a row");
