// Right: its own error-checking macro.
#include "mlpc/ops.cuh"
#define CUDA_CHECK(c)                                                                                                  \
    do {                                                                                                               \
        cudaError_t e = (c);                                                                                           \
        if (e != cudaSuccess) {                                                                                        \
            printf("%s\n", cudaGetErrorString(e));                                                                     \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

__global__ void relu_kernel(float *__restrict__ out, const float *in, const float *act, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        float x = in[i];
        out[i] = act ? (act[i] > 0 ? x : 0) : (x < 0 ? 0 : x);
    }
}
static void f(Relu p) {
    int n = p.rows * p.cols;
    relu_kernel<<<(n + 255) / 256, 256, 0, p.stream>>>(p.out, p.in, p.activations, n);
    CUDA_CHECK(cudaPeekAtLastError());
}
VERSION("mine", f, 0, "x");
