// Wrong: 1,024 threads of over 64 registers each do not fit an SM.
#include "mlpc/ops.cuh"
__global__ void k(Update p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= p.count) return;
    float rates[96], rate = 0;
#pragma unroll
    for (int j = 0; j < 96; j++) rates[j] = *(volatile const float *)p.rate;
    __threadfence_block();
#pragma unroll
    for (int j = 0; j < 96; j++) rate = fmaxf(rate, fminf(rates[j], *(volatile const float *)p.rate));
    p.params[i] -= rate * p.direction[i];
}
static void f(Update p) { k<<<ceil_div(p.count, 1024), 1024, 0, p.stream>>>(p); }
VERSION("mine", f, 0, "x");
