// Exercise 3: ReLU for the trainer, in both directions. Every array has p.rows * p.cols elements.
#include "mlpc/ops.cuh"

// p.out = p.in, with 0 in place of each negative number. NaN stays NaN.
__global__ void forward_kernel(Relu p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.rows * p.cols) p.out[i] = p.in[i] < 0 ? 0 : p.in[i];
}

// p.in is a gradient. p.out = p.in wherever p.activations is above 0, and 0 elsewhere.
__global__ void backward_kernel(Relu p) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.rows * p.cols) p.out[i] = p.activations[i] > 0 ? p.in[i] : 0;
}

static void relu_mine(Relu p) {
    int blocks = ceil_div(p.rows * p.cols, 256);
    if (p.activations) backward_kernel<<<blocks, 256, 0, p.stream>>>(p);
    else forward_kernel<<<blocks, 256, 0, p.stream>>>(p);
}

VERSION("mine", relu_mine, 0, "exercise 3");
