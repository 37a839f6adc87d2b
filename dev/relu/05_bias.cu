// The other rungs moved each element twice: once to add the bias, and once to clip. Fusing the two ops saves a launch
// and a trip to memory, which is more than any way of loading gained. fast/ goes on from here, and does both in the
// matmul.
#include "activate.cuh"

__global__ void bias_kernel(Relu p) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < p.rows * p.cols) p.out[i] = activate(p, p.in[i] + (p.bias ? p.bias[i % p.cols] : 0), i);
}

static void relu_bias(Relu p) { bias_kernel<<<ceil_div(p.rows * p.cols, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("bias", relu_bias, FUSED, "a thread an element; adds the bias in the same pass");
