// Augmentation: a slightly different image each epoch, after Simard, Steinkraus and Platt (2003).
#ifndef MLPC_DISTORT_H
#define MLPC_DISTORT_H

#include "idx.h"
#include "options.h"
#include "random.h"
#include "threads.h"

enum { ELASTIC_RADIUS = 16, ELASTIC_TAPS = 2 * ELASTIC_RADIUS + 1 };

// Strong distortions teach the most, but real images are not like them. So --fade eases them off, late in the run.
HOST_DEVICE static inline float distortion_in_epoch(const Settings *settings, int epoch) {
    double done = (double)epoch / max_int(1, settings->epochs);
    return (float)(settings->distortion * (1 - settings->fade * done * done * done));
}

// t (6) maps a pixel to where it is read from: a turn and a stretch about the centre, then a shift.
HOST_DEVICE static inline void draw_affine(float *t, const Settings *settings, int epoch, int image, int height,
                                           int width) {
    uint64_t key = random_key(settings->seed, RANDOM_AFFINE, epoch), at = 5 * (uint64_t)image;
    float strength = distortion_in_epoch(settings, epoch) * (settings->augment == ELASTIC ? 2.0f : 1.0f);
    float angle = strength * 0.13f * random_uniform(key, at); // 7.5 degrees
    float scale_x = 1 + strength * 0.075f * random_uniform(key, at + 1);
    float scale_y = 1 + strength * 0.075f * random_uniform(key, at + 2);
    float centre_x = 0.5f * (float)(width - 1), centre_y = 0.5f * (float)(height - 1);
    t[0] = scale_x * cosf(angle);
    t[1] = -scale_x * sinf(angle);
    t[2] = centre_x - t[0] * centre_x - t[1] * centre_y + strength * 0.7f * random_uniform(key, at + 3);
    t[3] = scale_y * sinf(angle);
    t[4] = scale_y * cosf(angle);
    t[5] = centre_y - t[3] * centre_x - t[4] * centre_y + strength * 0.7f * random_uniform(key, at + 4);
}

// Element i of an image's (2,height,width) field of `size` displacements, before blurring. 36 pixels of white noise
// blur down to about one pixel of smooth wobble, like a shaking hand.
HOST_DEVICE static inline float draw_displacement(float distortion, uint64_t key, int image, int i, int size) {
    return 36 * distortion * random_uniform(key, (uint64_t)image * size + i);
}

// A Gaussian of 5.5 pixels, cut off at three times that.
static inline void elastic_taps(float taps[ELASTIC_TAPS]) {
    float sum = 0;
    for (int d = -ELASTIC_RADIUS; d <= ELASTIC_RADIUS; d++)
        sum += taps[d + ELASTIC_RADIUS] = expf((float)(-d * d) / (2 * 5.5f * 5.5f));
    for (int i = 0; i < ELASTIC_TAPS; i++) taps[i] /= sum;
}

// Convolves each (height,width) plane with taps (2 * radius + 1) down the columns, then along the rows. That equals one
// 2D convolution with taps[i] * taps[j], for a fraction of the work. Beyond its edges a plane is 0.
static inline void blur(float *out, const float *in, const float *taps, int planes, int height, int width, int radius) {
    PARALLEL_FOR(4.0 * planes * height * width * radius)
    for (int row = 0; row < planes * height; row++) {
        float between[MAX_PIXELS], *result = out + (size_t)row * width;
        int y = row % height;
        for (int x = 0; x < width; x++) between[x] = result[x] = 0;
        for (int d = max_int(-radius, -y); d <= min_int(radius, height - 1 - y); d++)
            for (int x = 0; x < width; x++) between[x] += taps[d + radius] * in[(size_t)(row + d) * width + x];
        for (int from = 0; from < width; from++)
            for (int x = max_int(0, from - radius); x <= min_int(width - 1, from + radius); x++)
                result[x] += taps[from - x + radius] * between[from];
    }
}

HOST_DEVICE static inline float pixel_or_zero(const uint8_t *image, int x, int y, int height, int width) {
    return x >= 0 && x < width && y >= 0 && y < height ? (float)image[y * width + x] : 0;
}

// The grey level at a point between pixels: a blend of the four around it.
HOST_DEVICE static inline float sample(const uint8_t *image, float x, float y, int height, int width) {
    int left = (int)floorf(x), top = (int)floorf(y);
    float across = x - (float)left, down = y - (float)top;
    float upper = (1 - across) * pixel_or_zero(image, left, top, height, width) +
                  across * pixel_or_zero(image, left + 1, top, height, width);
    float lower = (1 - across) * pixel_or_zero(image, left, top + 1, height, width) +
                  across * pixel_or_zero(image, left + 1, top + 1, height, width);
    return (1 - down) * upper + down * lower;
}

// Blending softens a stroke's edges, and the images that are scored have hard ones. So push away from mid-grey.
HOST_DEVICE static inline float sharpen(float grey, float amount) {
    return amount == 0 ? grey : fminf(255, fmaxf(0, grey + amount * (grey - 127.5f)));
}

// out (count,height,width) = images[indices], read through affine (count,6) plus field (count,2,height,width) or NULL.
static inline void resample(float *out, const uint8_t *images, const int *indices, const float *affine,
                            const float *field, int count, int height, int width) {
    size_t size = (size_t)height * width;
    PARALLEL_FOR(20.0 * count * height * width)
    for (int i = 0; i < count; i++)
        for (int y = 0, at = 0; y < height; y++)
            for (int x = 0; x < width; x++, at++) {
                const float *t = affine + (size_t)i * 6;
                float from_x = t[0] * (float)x + t[1] * (float)y + t[2] + (field ? field[size * 2 * i + at] : 0);
                float from_y = t[3] * (float)x + t[4] * (float)y + t[5] + (field ? field[size * (2 * i + 1) + at] : 0);
                out[i * size + at] = sample(images + indices[i] * size, from_x, from_y, height, width);
            }
}

#endif
