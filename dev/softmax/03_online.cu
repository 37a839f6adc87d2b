// A warp a row still reads the row three times, because the sum needs the maximum first. But a sum taken against one
// maximum can be rescaled to a larger one, so both come from a single pass. The price is a second expf for each
// element, which pays only where the saved pass would have gone to memory. On rows of 1,024, which stay in the cache,
// it loses.
#include "mlpc/ops.cuh"

constexpr int WARPS = 4;

struct MaxAndSum {
    float max, sum; // sum of exp(logit - max)
};

__device__ inline MaxAndSum merge(MaxAndSum a, MaxAndSum b) {
    float larger = fmaxf(a.max, b.max);
    return {larger, a.sum * __expf(a.max - larger) + b.sum * __expf(b.max - larger)};
}

__global__ void online_kernel(Softmax p) {
    size_t row = blockIdx.x * WARPS + threadIdx.y;
    if (row >= (size_t)p.rows) return; // a whole warp leaves, so no shuffle misses a lane
    const float *logits = p.logits + row * p.cols;
    MaxAndSum running = {-3e38f, 0}; // not -INFINITY: two lanes with no column would meet as inf - inf
#pragma unroll 4
    for (int j = threadIdx.x; j < p.cols; j += 32) running = merge(running, {logits[j], 1});
    for (int mask = 1; mask < 32; mask *= 2)
        running = merge(running, {__shfl_xor_sync(~0u, running.max, mask), __shfl_xor_sync(~0u, running.sum, mask)});
    float scale = 1 / running.sum;
    for (int j = threadIdx.x; j < p.cols; j += 32) p.probs[row * p.cols + j] = __expf(logits[j] - running.max) * scale;
}

static void softmax_online(Softmax p) { online_kernel<<<ceil_div(p.rows, WARPS), dim3(32, WARPS), 0, p.stream>>>(p); }

VERSION("online", softmax_online, 0, "a warp a row; maximum and sum in one pass");
