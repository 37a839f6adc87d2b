// Right: a warp's tree in shared memory, with __syncwarp between the rounds. Every lane stores the same result.
#include "mlpc/ops.cuh"
__global__ void k(Reduce p) {
    extern __shared__ float s[];
    int t = threadIdx.x;
    s[t] = 0;
    for (int r = t; r < p.rows; r += 32) s[t] += p.in[(size_t)r * p.cols + blockIdx.x];
    for (int half = 16; half; half /= 2) {
        __syncwarp();
        if (t < half) s[t] += s[t + half];
    }
    __syncwarp();
    p.sums[blockIdx.x] = s[0];
}
static void f(Reduce p) { k<<<p.cols, 32, 32 * sizeof(float), p.stream>>>(p); }
VERSION("mine", f, 0, "x");
