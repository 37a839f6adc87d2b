// Lesson 6: three trees, each of which sums 256 numbers in shared memory, in 8 rounds.
#include "mlpc/gpu.cuh"

__global__ void trees(float *sums) {
    __shared__ float a[256], b[256], c[256];
    int t = threadIdx.x;
    a[t] = b[t] = c[t] = t;
    for (int s = 1, h = 128; s < 256; s *= 2, h /= 2) {
        __syncthreads(); // the round before is written
        if (t % (2 * s) == 0) a[t] += a[t + s];
        if (t < h) b[2 * s * t] += b[2 * s * t + s];
        if (t < h) c[t] += c[t + h];
    }
    if (t == 0) sums[0] = a[0], sums[1] = b[0], sums[2] = c[0];
}

int main() {
    float *gpu_sums = gpu_allocate<float>(3), sums[3];
    trees<<<1, 256>>>(gpu_sums);
    copy_and_wait(sums, gpu_sums, 3, 0);
    printf("sums: %g %g %g\n", sums[0], sums[1], sums[2]);
    return 0;
}
