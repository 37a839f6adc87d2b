// Right but slow: one thread does it all.
#include "mlpc/ops.cuh"
__global__ void k(Update p) {
    for (int i = 0; i < p.count; i++) p.params[i] -= *p.rate * p.direction[i];
}
static void f(Update p) { k<<<1, 1, 0, p.stream>>>(p); }
VERSION("one", f, 0, "x");
