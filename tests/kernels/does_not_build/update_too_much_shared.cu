// nvcc refuses it: 256 KB of static shared memory.
#include "mlpc/ops.cuh"
__global__ void k(Update p) {
    __shared__ float s[128][512];
    int i = blockIdx.x * 128 + threadIdx.x;
    s[threadIdx.x][threadIdx.x] = i < p.count ? p.direction[i] : 0;
    __syncthreads();
    if (i < p.count) p.params[i] -= *p.rate * s[threadIdx.x][threadIdx.x];
}
static void f(Update p) { k<<<(p.count + 127) / 128, 128, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
