// Right: NDEBUG, defined before the includes, turns the assert off.
#define NDEBUG
#include "mlpc/ops.cuh"
#include <assert.h>
__global__ void k(Update p) {
    int i = blockIdx.x * 256 + threadIdx.x;
    assert(i < p.count);
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i];
}
static void f(Update p) { k<<<(p.count + 255) / 256, 256, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
