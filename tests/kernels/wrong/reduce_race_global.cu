// A race: blocks do += on the same global sum.
#include "mlpc/ops.cuh"
__global__ void k(Reduce p) {
    int c = blockIdx.y * 32 + threadIdx.x;
    if (c >= p.cols) return;
    float s = 0;
    int per = (p.rows + gridDim.x - 1) / gridDim.x;
    for (int r = blockIdx.x * per; r < p.rows && r < (blockIdx.x + 1) * per; r++) s += p.in[(size_t)r * p.cols + c];
    p.sums[c] += s;
}
static void f(Reduce p) {
    cudaMemsetAsync(p.sums, 0, p.cols * 4, p.stream);
    k<<<dim3(64, ceil_div(p.cols, 32)), 32, 0, p.stream>>>(p);
}
VERSION("mine", f, 0, "x");
