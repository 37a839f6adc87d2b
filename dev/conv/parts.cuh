// A weight gradient has few outputs, each a sum over every pixel of the batch: too few to keep a GPU busy. So blocks
// take parts of that sum (split-K, as in dev/matmul/), and a second kernel adds the parts. Atomics would save that
// kernel, but give other bits on each run.
#ifndef DEV_CONV_PARTS_CUH
#define DEV_CONV_PARTS_CUH

#include "mlpc/gpu.cuh"
#include "op.cuh"

// The parts are (parts,outputs), in the first half of the workspace.
constexpr int PART_FLOATS = WORKSPACE_BYTES / 2 / sizeof(float);
static_assert(PART_FLOATS >= MAX_CONV_WEIGHTS, "there is room for one part at least");

// How many parts give about `blocks` blocks, if one part has `tiles`. The sum has `pieces` to share out.
inline int count_parts(int blocks, int tiles, int pieces, int outputs) {
    return max_int(1, min_int(min_int(blocks / tiles, pieces), PART_FLOATS / outputs));
}

// The rows of a block take the parts in turn.
static __global__ void add_parts_kernel(float *out, const float *parts, int count, int outputs) {
    __shared__ float sums[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    wait_for_previous_kernel();
    if (i < outputs) {
#pragma unroll 8
        for (int part = threadIdx.y; part < count; part += blockDim.y) sum += parts[part * outputs + i];
    }
    sums[threadIdx.y * blockDim.x + threadIdx.x] = sum;
    __syncthreads(); // every row's sum is written
    if (threadIdx.y > 0 || i >= outputs) return;
    for (unsigned row = 1; row < blockDim.y; row++) sum += sums[row * blockDim.x + threadIdx.x];
    out[i] = sum;
}

inline void add_parts(const Conv &p, int count, int outputs) {
    int rows = 1;
    while (rows < 32 && 16 * rows < count) rows *= 2;
    launch_early(add_parts_kernel, ceil_div(outputs, 256 / rows), dim3(256 / rows, rows), 0, p.stream, p.out,
                 (const float *)p.workspace, count, outputs);
}

#endif
