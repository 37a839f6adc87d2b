// The ops of train_mlp_cpu.c, which every version is held against. They are compiled once, as C, in reference.c.
#ifndef CHECKER_REFERENCE_H
#define CHECKER_REFERENCE_H

#include <stdint.h>

struct Reference {
    void (*matmul_forward)(float *y, const float *x, const float *w, int B, int K, int N);
    void (*matmul_input_gradient)(float *dx, const float *dy, const float *w, int B, int K, int N);
    void (*matmul_weight_gradient)(float *dw, const float *dy, const float *x, int B, int K, int N);
    void (*add_bias)(float *x, const float *bias, int rows, int cols);
    void (*relu_forward)(float *out, const float *in, int count);
    void (*relu_backward)(float *out, const float *in, const float *activations, int count);
    void (*softmax)(float *probs, const float *logits, int rows, int cols);
    void (*crossentropy)(float *losses, float *dlogits, const float *logits, const float *probs, const int *labels,
                         float smoothing, int rows, int cols);
    void (*reduce)(float *sums, const float *in, int rows, int cols);
    void (*update)(float *params, const float *direction, float rate, int count);
    void (*blur)(float *out, const float *in, const float *taps, int planes, int height, int width, int radius);
    void (*resample)(float *out, const uint8_t *images, const int *indices, const float *affine, const float *field,
                     int count, int height, int width);
};

#ifdef __cplusplus
extern "C" const Reference checker_reference;
static const Reference &reference = checker_reference;
#endif

#endif
