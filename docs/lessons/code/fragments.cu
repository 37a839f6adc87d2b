// Lesson 9: which lane gets which results. The operands are such that c[row][col] comes to 100 row + col.
#include "mma.cuh"

__global__ void fragments() {
    int lane = threadIdx.x, g = lane / 4, q = lane % 4;
    unsigned a[4] = {}, b[2] = {};
    if (q == 0) a[0] = pair(g, 1), a[1] = pair(g + 8, 1), b[0] = pair(100, g);
    float c[4] = {};
    warp_mma(c, a, b);
    if (lane == 13) printf("lane 13 holds %g, %g, %g and %g\n", c[0], c[1], c[2], c[3]);
}

int main() {
    fragments<<<1, 32>>>();
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
