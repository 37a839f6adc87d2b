// Creates a CUDA context and exits: the least time that any program which uses the GPU can take.
#include <cuda_runtime.h>
#include <stdio.h>

int main(void) {
    cudaError_t status = cudaFree(0); // the first call that needs a context creates it
    if (status != cudaSuccess) fprintf(stderr, "error: %s\n", cudaGetErrorString(status));
    return status != cudaSuccess;
}
