// What the direct blurs share: one output as a weighted sum over its whole window.
#ifndef DEV_BLUR_WINDOW_CUH
#define DEV_BLUR_WINDOW_CUH

#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

// Output (x,y) from a plane of (height,width). All lanes go through the same (dx,dy), so they want the same tap at the
// same time.
__device__ inline float sum_window(const float *plane, int height, int width, int x, int y, const float *taps,
                                   int radius) {
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        if (y + dy < 0 || y + dy >= height) continue;
        float row_sum = 0;
        for (int dx = -radius; dx <= radius; dx++)
            if (x + dx >= 0 && x + dx < width) row_sum += taps[radius + dx] * plane[(y + dy) * width + x + dx];
        sum += taps[radius + dy] * row_sum;
    }
    return sum;
}

// A thread an output, read from global memory.
__device__ inline void blur_my_pixel(const Blur &p, const float *taps) {
    int i = blockIdx.x * THREADS + threadIdx.x, size = p.height * p.width, at = i % size;
    if (i < p.planes * size)
        p.out[i] = sum_window(p.in + (i - at), p.height, p.width, at % p.width, at / p.width, taps, p.radius);
}

#endif
