// Lesson 7: the softmax of two logits, as it is defined and as it is computed.
#include "mlpc/gpu.cuh"

__global__ void first_probability(float a, float b) {
    float defined = expf(a) / (expf(a) + expf(b));
    float top = fmaxf(a, b);
    float shifted = expf(a - top) / (expf(a - top) + expf(b - top));
    printf("logits %4.0f %4.0f: shifted %.3f, as defined ", a, b, shifted);
    if (isnan(defined)) printf("NaN\n");
    else printf("%.3f\n", defined);
}

int main() {
    first_probability<<<1, 1>>>(1, 0);
    first_probability<<<1, 1>>>(101, 100);
    first_probability<<<1, 1>>>(-200, -201);
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
