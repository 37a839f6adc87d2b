// Lesson 1: an image goes to the GPU as bytes, and comes back as floats. The argument is the threads in a block.
#include <stdio.h>
#include <stdlib.h>

static void check(cudaError_t error, int line) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(error));
    exit(1);
}
#define CHECK(call) check(call, __LINE__)

__global__ void to_floats(float *x, const unsigned char *pixels, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] = pixels[i] / 255.0f;
}

int main(int argc, char **argv) {
    const int COUNT = 28 * 28;
    int threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 256;
    if (threads < 1) return fprintf(stderr, "give the threads in a block, as in ARGS=128\n"), 2;
    unsigned char pixels[COUNT];
    float x[COUNT];
    for (int i = 0; i < COUNT; i++) pixels[i] = i % 256;

    unsigned char *gpu_pixels;
    float *gpu_x;
    CHECK(cudaMalloc(&gpu_pixels, sizeof pixels));
    CHECK(cudaMalloc(&gpu_x, sizeof x));
    CHECK(cudaMemcpy(gpu_pixels, pixels, sizeof pixels, cudaMemcpyHostToDevice));

    int blocks = (COUNT + threads - 1) / threads; // rounded up
    to_floats<<<blocks, threads>>>(gpu_x, gpu_pixels, COUNT);
    CHECK(cudaGetLastError()); // was the launch accepted?

    CHECK(cudaMemcpy(x, gpu_x, sizeof x, cudaMemcpyDeviceToHost)); // waits for the kernel
    CHECK(cudaFree(gpu_pixels));
    CHECK(cudaFree(gpu_x));
    printf("%d blocks of %d threads, %d to spare; x[51] = %g\n", blocks, threads, blocks * threads - COUNT, x[51]);
    return 0;
}
