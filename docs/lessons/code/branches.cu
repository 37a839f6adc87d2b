// Lesson 3: two ways to give work to half of a block's threads.
#include "mlpc/gpu.cuh"

__global__ void branches(float *a, float *b) {
    int t = threadIdx.x;
    if (t % 2 == 0) a[t / 2] = 1;
    if (t < 128) b[t] = 1;
}

int main() {
    branches<<<1, 256>>>(gpu_allocate<float>(128), gpu_allocate<float>(128));
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
