// Lesson 6: wrong on purpose. 1,024 threads each add 1 to a total.
#include "mlpc/gpu.cuh"

__global__ void count(float *total) {
    *total += 1; // a load, an addition and a store
}

int main() {
    float *gpu_total, total;
    CUDA_CHECK(cudaMalloc(&gpu_total, sizeof total));
    CUDA_CHECK(cudaMemset(gpu_total, 0, sizeof total));
    count<<<4, 256>>>(gpu_total);
    copy_and_wait(&total, gpu_total, 1, 0);
    printf("%g\n", total);
    return 0;
}
