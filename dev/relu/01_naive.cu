// A thread an element. There is next to no arithmetic, so the measure is bytes a second, and a plain copy is the limit.
#include "activate.cuh"

__global__ void naive_kernel(Relu p) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < p.rows * p.cols) p.out[i] = activate(p, p.in[i], i);
}

static void relu_naive(Relu p) { naive_kernel<<<ceil_div(p.rows * p.cols, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("naive", relu_naive, 0, "a thread an element");
