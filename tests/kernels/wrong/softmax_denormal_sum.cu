// Wrong: with logits near -100 the unshifted sum is denormal, and the probabilities lose their digits.
#include "mlpc/ops.cuh"
__global__ void k(Softmax p) {
    int r = blockIdx.x * 64 + threadIdx.x;
    if (r >= p.rows) return;
    const float *z = p.logits + (size_t)r * p.cols;
    float m = 0, s = 0;
    for (int j = 0; j < p.cols; j++) s += expf(z[j]);
    if (!(s > 0 && s < INFINITY)) {
        m = -INFINITY;
        s = 0;
        for (int j = 0; j < p.cols; j++) m = fmaxf(m, z[j]);
        for (int j = 0; j < p.cols; j++) s += expf(z[j] - m);
    }
    for (int j = 0; j < p.cols; j++) p.probs[(size_t)r * p.cols + j] = expf(z[j] - m) / s;
}
static void f(Softmax p) { k<<<(p.rows + 63) / 64, 64, 0, p.stream>>>(p); }
VERSION("unshifted", f, 0, "x");
