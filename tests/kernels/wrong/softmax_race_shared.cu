// A race: every thread does += on one shared float.
#include "mlpc/ops.cuh"

__global__ void softmax_kernel(float *out, const float *__restrict__ in, int C) {
    const float *x = in + (size_t)blockIdx.x * C;
    int tid = threadIdx.x;
    __shared__ float S;
    if (!tid) S = 0;
    __syncthreads();
    float m = -INFINITY, s = 0;
    for (int j = tid; j < C; j += blockDim.x) m = fmaxf(m, __ldg(&x[j]));
    for (int o = 16; o; o /= 2) m = fmaxf(m, __shfl_xor_sync(0xffffffff, m, o));
    for (int j = tid; j < C; j += blockDim.x) s += expf(x[j] - m);
    S += s;
    __syncthreads();
    s = S;
    for (int j = tid; j < C; j += blockDim.x) out[(size_t)blockIdx.x * C + j] = expf(x[j] - m) / s;
}
static void f(Softmax p) { softmax_kernel<<<p.rows, 32, 0, p.stream>>>(p.probs, p.logits, p.cols); }
VERSION("mine", f, 0, "x");
