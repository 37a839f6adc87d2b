// Exercise 4: in each turn of the loop, a warp's lanes take neighbouring parameters.
#include "mlpc/ops.cuh"

const int THREADS = 256, EACH = 8; // a block updates THREADS * EACH parameters

__global__ void eight_kernel(Update p) {
    int first = blockIdx.x * THREADS * EACH;
    float rate = *p.rate;
    for (int j = 0; j < EACH; j++) {
        int i = first + j * THREADS + threadIdx.x;
        if (i < p.count) p.params[i] -= rate * p.direction[i];
    }
}

static void update_mine(Update p) { eight_kernel<<<ceil_div(p.count, THREADS * EACH), THREADS, 0, p.stream>>>(p); }

VERSION("mine", update_mine, 0, "exercise 4");
