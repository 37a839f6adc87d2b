// Right: a float maximum built on atomicCAS.
#include "mlpc/ops.cuh"
__device__ float atomicMaxFloat(float *a, float v) {
    int *p = (int *)a, old = *p, as;
    do {
        as = old;
        old = atomicCAS(p, as, __float_as_int(fmaxf(v, __int_as_float(as))));
    } while (as != old);
    return __int_as_float(old);
}

__global__ void softmax_kernel(float *out, const float *__restrict__ in, int C) {
    const float *x = in + (size_t)blockIdx.x * C;
    int tid = threadIdx.x;
    __shared__ float M, S;
    if (!tid) M = -INFINITY, S = 0;
    __syncthreads();
    float m = -INFINITY, s = 0;
    for (int j = tid; j < C; j += blockDim.x) m = fmaxf(m, __ldg(&x[j]));
    atomicMaxFloat(&M, m);
    __syncthreads();
    m = M;
    for (int j = tid; j < C; j += blockDim.x) s += expf(x[j] - m);
    atomicAdd(&S, s);
    __syncthreads();
    s = S;
    for (int j = tid; j < C; j += blockDim.x) out[(size_t)blockIdx.x * C + j] = expf(x[j] - m) / s;
}
static void f(Softmax p) { softmax_kernel<<<p.rows, 64, 0, p.stream>>>(p.probs, p.logits, p.cols); }
VERSION("mine", f, 0, "x");
