// nvcc refuses it: an array of variable length in a kernel.
#include "mlpc/ops.cuh"
__global__ void k(Softmax p) {
    int r = blockIdx.x * 64 + threadIdx.x;
    if (r >= p.rows) return;
    float e[p.cols], m = -INFINITY, s = 0;
    for (int j = 0; j < p.cols; j++) m = fmaxf(m, p.logits[r * p.cols + j]);
    for (int j = 0; j < p.cols; j++) s += e[j] = expf(p.logits[r * p.cols + j] - m);
    for (int j = 0; j < p.cols; j++) p.probs[r * p.cols + j] = e[j] / s;
}
static void f(Softmax p) { k<<<(p.rows + 63) / 64, 64, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
