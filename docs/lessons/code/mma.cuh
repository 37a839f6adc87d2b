// Lesson 9: the tensor cores' instruction, c (16,8) += a (16,16) * b (16,8), for a whole warp. With a GPU it is the
// real one. On the emulator, shuffles fetch the same elements from the same lanes.
#ifndef LESSONS_MMA_CUH
#define LESSONS_MMA_CUH

#include "mlpc/gpu.cuh"

#include <cuda_fp16.h>

// Two fp16 numbers in one 32-bit register, the first in its low half.
__device__ inline unsigned pair(float first, float second) {
    return __half_as_ushort(__float2half(first)) | (unsigned)__half_as_ushort(__float2half(second)) << 16;
}

#ifdef __NVCC__
#include "mlpc/ptx.cuh"

__device__ inline void warp_mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    float4 sums = {c[0], c[1], c[2], c[3]};
    mma(sums, uint4{a[0], a[1], a[2], a[3]}, b[0], b[1]);
    c[0] = sums.x, c[1] = sums.y, c[2] = sums.z, c[3] = sums.w;
}
#else
// Number k of 16, from the four lanes that hold them: the first eight in `low`, and the others in `high`.
__device__ inline float element(unsigned low, unsigned high, int group, int k) {
    unsigned both = __shfl_sync(0xffffffff, k < 8 ? low : high, 4 * group + k % 8 / 2);
    return __half2float(__ushort_as_half((unsigned short)(both >> 16 * (k % 2))));
}

__device__ inline void warp_mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    int g = threadIdx.x % 32 / 4, q = threadIdx.x % 4;
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 16; k++)
            c[i] += element(a[i / 2], a[i / 2 + 2], g, k) * element(b[0], b[1], 2 * q + i % 2, k);
}
#endif

#endif
