// A lesson: this one loses. Shared memory is fast, so why not go through it? Because it helps only when a value is used
// more than once, or by another thread. Here each is used once, and the detour adds a store, a barrier and a load.
#include "activate.cuh"

__global__ void shared_kernel(Relu p) {
    __shared__ float staged[THREADS];
    int i = blockIdx.x * THREADS + threadIdx.x;
    bool inside = i < p.rows * p.cols;
    if (inside) staged[threadIdx.x] = p.in[i];
    __syncthreads(); // protects nothing, and makes every warp wait for the block's slowest load
    if (inside) p.out[i] = activate(p, staged[threadIdx.x], i);
}

static void relu_shared(Relu p) { shared_kernel<<<ceil_div(p.rows * p.cols, THREADS), THREADS, 0, p.stream>>>(p); }

VERSION("shared", relu_shared, 0, "through shared memory, which loses");
