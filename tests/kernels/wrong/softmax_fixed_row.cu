// Wrong beyond 2,048 columns.
#include "mlpc/ops.cuh"
__global__ void k(Softmax p) {
    __shared__ float e[2048];
    const float *z = p.logits + (size_t)blockIdx.x * p.cols;
    float m = -INFINITY, s = 0;
    for (int j = threadIdx.x; j < p.cols; j += 32) m = fmaxf(m, e[j] = z[j]);
    for (int o = 16; o; o /= 2) m = fmaxf(m, __shfl_xor_sync(~0u, m, o));
    for (int j = threadIdx.x; j < p.cols; j += 32) s += e[j] = expf(e[j] - m);
    for (int o = 16; o; o /= 2) s += __shfl_xor_sync(~0u, s, o);
    for (int j = threadIdx.x; j < p.cols; j += 32) p.probs[(size_t)blockIdx.x * p.cols + j] = e[j] / s;
}
static void f(Softmax p) { k<<<p.rows, 32, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
