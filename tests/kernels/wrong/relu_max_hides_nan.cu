// Wrong: on a GPU max(NaN, 0) is 0.
#include "mlpc/ops.cuh"
__global__ void k(Relu p) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < p.rows * p.cols) p.out[i] = p.activations ? (p.activations[i] > 0 ? p.in[i] : 0) : max(p.in[i], 0.0f);
}
static void f(Relu p) { k<<<ceil_div(p.rows * p.cols, 256), 256, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
