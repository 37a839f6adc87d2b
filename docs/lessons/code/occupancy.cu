// Lesson 8: a small block with a large appetite for shared memory.
#include "mlpc/gpu.cuh"

__global__ void hungry(float *out) {
    __shared__ float table[80][128]; // 40 KB
    for (int row = 0; row < 80; row++) table[row][threadIdx.x] = row;
    out[blockIdx.x * 128 + threadIdx.x] = table[blockIdx.x % 80][threadIdx.x];
}

int main() {
    hungry<<<264, 128>>>(gpu_allocate<float>(264 * 128));
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
