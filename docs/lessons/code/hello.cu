// Lesson 1: eight threads say where they are.
#include <stdio.h>

__global__ void hello() {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    printf("block %d, thread %d: i = %d\n", (int)blockIdx.x, (int)threadIdx.x, i);
}

int main() {
    hello<<<2, 4>>>(); // 2 blocks of 4 threads
    return cudaDeviceSynchronize() != cudaSuccess;
}
