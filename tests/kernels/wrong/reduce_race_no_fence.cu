// A race: the last block adds up partial sums that no fence has published.
#include "mlpc/ops.cuh"
__device__ unsigned finished;
__global__ void k(Reduce p) {
    __shared__ bool last;
    float *partial = (float *)p.workspace;
    for (int c = threadIdx.x; c < p.cols; c += blockDim.x) {
        float s = 0;
        for (int r = blockIdx.x; r < p.rows; r += gridDim.x) s += p.in[(size_t)r * p.cols + c];
        partial[blockIdx.x * p.cols + c] = s;
    }
    __syncthreads();
    if (threadIdx.x == 0) last = atomicAdd(&finished, 1) == gridDim.x - 1;
    __syncthreads();
    if (!last) return;
    for (int c = threadIdx.x; c < p.cols; c += blockDim.x) {
        float s = 0;
        for (int b = 0; b < gridDim.x; b++) s += partial[b * p.cols + c];
        p.sums[c] = s;
    }
    if (threadIdx.x == 0) finished = 0;
}
static void f(Reduce p) { k<<<16, 64, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
