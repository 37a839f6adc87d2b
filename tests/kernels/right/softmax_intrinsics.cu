// Right: rounding intrinsics.
#include "mlpc/ops.cuh"
__device__ float e(float x) { return exp2f(__fmul_rn(x, 1.44269504f)) * __frcp_rn(1.0f); }

__global__ void softmax_kernel(float *out, const float *__restrict__ in, int C) {
    const float *x = in + (size_t)blockIdx.x * C;
    int tid = threadIdx.x;
    float m = -INFINITY, s = 0;
    for (int j = tid; j < C; j += blockDim.x) m = fmaxf(m, __ldg(&x[j]));
    for (int o = 16; o; o /= 2) m = fmaxf(m, __shfl_xor_sync(0xffffffff, m, o));
    for (int j = tid; j < C; j += blockDim.x) s += e(x[j] - m);
    for (int o = 16; o; o /= 2) s += __shfl_xor_sync(0xffffffff, s, o);
    for (int j = tid; j < C; j += blockDim.x) out[(size_t)blockIdx.x * C + j] = e(x[j] - m) / s;
}
static void f(Softmax p) { softmax_kernel<<<p.rows, 32, 0, p.stream>>>(p.probs, p.logits, p.cols); }
VERSION("mine", f, 0, "x");
