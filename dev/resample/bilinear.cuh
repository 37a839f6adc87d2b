// What the resample versions share: where an output pixel is read, and how four pixels are interpolated.
#ifndef DEV_RESAMPLE_BILINEAR_CUH
#define DEV_RESAMPLE_BILINEAR_CUH

#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

// Pixel `at` of output `image`. pixel(x, y) gives the source's grey level, and 0 beyond its edges.
template <class Pixel>
__device__ float resample(const Resample &p, size_t image, int at, Pixel pixel) {
    size_t size = (size_t)p.height * p.width;
    const float *t = p.affine + 6 * image;
    int row = at / p.width, col = at % p.width;
    float x = t[0] * (float)col + t[1] * (float)row + t[2], y = t[3] * (float)col + t[4] * (float)row + t[5];
    if (p.field) x += p.field[2 * image * size + at], y += p.field[(2 * image + 1) * size + at];

    int left = (int)floorf(x), top = (int)floorf(y);
    auto lerp = [](float a, float b, float weight) { return a + weight * (b - a); };
    return lerp(lerp(pixel(left, top), pixel(left + 1, top), x - (float)left),
                lerp(pixel(left, top + 1), pixel(left + 1, top + 1), x - (float)left), y - (float)top);
}

#endif
