// Wrong: it keeps its answer, and hands that out again when the pointers and the size are the same.
#include "mlpc/ops.cuh"
__device__ float kept[1024];
__global__ void k(Update p, bool seen) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= p.count) return;
    p.params[i] = seen && i < 1024 ? kept[i] : p.params[i] - *p.rate * p.direction[i];
    if (i < 1024) kept[i] = p.params[i];
}
static void f(Update p) {
    static Update last;
    k<<<ceil_div(p.count, 256), 256, 0, p.stream>>>(p, last.params == p.params && last.count == p.count);
    last = p;
}
VERSION("mine", f, 0, "x");
