// Lesson 9: what 16 bits lose.
#include "mlpc/gpu.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float as_fp16(float x) { return __half2float(__float2half(x)); }
__device__ float as_bf16(float x) { return __bfloat162float(__float2bfloat16(x)); }

__global__ void rounding() {
    float fp32 = 0, fp16 = 0, bf16 = 0;
    for (int i = 0; i < 10000; i++) {
        fp32 = fp32 + 1;
        fp16 = as_fp16(fp16 + 1);
        bf16 = as_bf16(bf16 + 1);
    }
    printf("%-14s %10s %10s %10s\n", "", "fp32", "fp16", "bf16");
    printf("%-14s %10g %10g %10g\n", "10,000 ones", fp32, fp16, bf16);
    printf("%-14s %10g %10g %10g\n", "0.1", 0.1f, as_fp16(0.1f), as_bf16(0.1f));
    printf("%-14s %10g %10g %10g\n", "70,000", 7e4f, as_fp16(7e4f), as_bf16(7e4f));
}

int main() {
    rounding<<<1, 1>>>();
    CUDA_CHECK(cudaDeviceSynchronize());
    return 0;
}
