// nvcc refuses it: a kernel calls a function that lacks __device__.
#include "mlpc/ops.cuh"
float step(float w, float r, float d) { return w - r * d; }
__global__ void k(Update p) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < p.count) p.params[i] = step(p.params[i], *p.rate, p.direction[i]);
}
static void f(Update p) { k<<<(p.count + 255) / 256, 256, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
