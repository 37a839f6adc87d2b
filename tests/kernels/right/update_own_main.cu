// Right: it has a main of its own, and includes headers of the toolkit that it does not use.
#include "mlpc/ops.cuh"
#include <cublas_v2.h>
#include <curand_kernel.h>
__global__ void k(Update p) {
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i];
}
static void f(Update p) { k<<<ceil_div(p.count, 256), 256, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
int main() { return 1; }
