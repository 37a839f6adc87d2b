// Right but slow: neighbouring threads touch distant addresses.
#include "mlpc/ops.cuh"
__global__ void k(Update p) {
    int i = threadIdx.x * gridDim.x + blockIdx.x;
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i];
}
static void f(Update p) { k<<<(p.count + 255) / 256, 256, 0, p.stream>>>(p); }
VERSION("uncoalesced", f, 0, "x");
