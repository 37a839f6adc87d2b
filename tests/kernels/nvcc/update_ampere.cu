// Right, but nvcc refuses it for GPUs older than Ampere.
#include "mlpc/ops.cuh"
__global__ void k(Update p) {
    int i = blockIdx.x * 256 + threadIdx.x;
    int n = __reduce_add_sync(~0u, 1);
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i] * (n / 32);
}
static void f(Update p) { k<<<(p.count + 255) / 256, 256, 0, p.stream>>>(p); }
VERSION("mine", f, NEEDS_SM80, "x");
