// With 10 classes, 22 of a warp's 32 lanes had nothing to do. Now a row gets only as many lanes as it can use, at four
// columns or so each, and a warp takes several rows. An xor shuffle over the low bits of the lane number never leaves
// its group, so the groups reduce side by side, and in fewer steps.
#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

// A block is (lanes, THREADS / lanes).
__global__ void packed_kernel(Softmax p) {
    int lanes = blockDim.x;
    size_t row = blockIdx.x * blockDim.y + threadIdx.y, start = row * p.cols;
    int cols = row < (size_t)p.rows ? p.cols : 0; // idle lanes stay, since the shuffles name the whole warp
    float row_max = -INFINITY, sum = 0;
    for (int j = threadIdx.x; j < cols; j += lanes) row_max = fmaxf(row_max, p.logits[start + j]);
    for (int mask = 1; mask < lanes; mask *= 2) row_max = fmaxf(row_max, __shfl_xor_sync(~0u, row_max, mask));
    for (int j = threadIdx.x; j < cols; j += lanes) sum += __expf(p.logits[start + j] - row_max);
    for (int mask = 1; mask < lanes; mask *= 2) sum += __shfl_xor_sync(~0u, sum, mask);
    float scale = 1 / sum;
    for (int j = threadIdx.x; j < cols; j += lanes) p.probs[start + j] = __expf(p.logits[start + j] - row_max) * scale;
}

static void softmax_packed(Softmax p) {
    int lanes = 1;
    while (lanes < 32 && 4 * lanes < p.cols) lanes *= 2;
    packed_kernel<<<ceil_div(p.rows, THREADS / lanes), dim3(lanes, THREADS / lanes), 0, p.stream>>>(p);
}

VERSION("packed", softmax_packed, 0, "several narrow rows a warp");
