// A race: four blocks add to one sum with an atomic of a block's scope.
#include "mlpc/ops.cuh"
__global__ void k(Reduce p) {
    int c = blockIdx.x;
    float s = 0;
    for (int r = blockIdx.y * 32 + threadIdx.x; r < p.rows; r += 32 * gridDim.y) s += p.in[(size_t)r * p.cols + c];
    atomicAdd_block(p.sums + c, s);
}
static void f(Reduce p) {
    cudaMemsetAsync(p.sums, 0, 4 * p.cols, p.stream);
    k<<<dim3(p.cols, 4), 32, 0, p.stream>>>(p);
}
VERSION("mine", f, 0, "x");
