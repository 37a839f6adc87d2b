// Lesson 1: wrong on purpose. The kernel lacks its `if`.
#include "mlpc/gpu.cuh"

__global__ void clear(float *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = 0;
}

int main() {
    float *x;
    CUDA_CHECK(cudaMalloc(&x, 784 * sizeof(float)));
    clear<<<4, 256>>>(x);
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
