// Right: the header that Visual Studio's template includes.
#include "cuda_runtime.h"
#include "device_launch_parameters.h"
#include "mlpc/ops.cuh"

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
}
VERSION("mine", f, 0, "x");
