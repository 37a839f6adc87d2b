// Lesson 4: one warp reads global memory in six patterns.
#include "mlpc/gpu.cuh"

__global__ void strides(float *out, const float *in) {
    int t = threadIdx.x;
    float a = in[t];
    float b = in[31 - t];
    float c = in[t + 1];
    float d = in[2 * t];
    float e = in[784 * t];
    float f = in[100];
    out[t] = a + b + c + d + e + f;
}

int main() {
    strides<<<1, 32>>>(gpu_allocate<float>(32), gpu_allocate<float>(32 * 784));
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
