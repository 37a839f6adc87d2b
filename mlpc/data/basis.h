// --basis N: training on an image's N lowest cosine coefficients, in place of its pixels.
//
// Neighbouring pixels are so alike that gradient descent spends its steps on a few directions. The coefficients of the
// discrete cosine transform are nearly uncorrelated, so rescaling each one evens that out, and the highest can be left
// out. The whole map is linear: after training it folds into the first layer, which then takes pixels.
#ifndef MLPC_BASIS_H
#define MLPC_BASIS_H

#include "../model/model.h"
#include "data.h"

typedef struct {
    int down, across; // half-waves over the image's height and width
} Frequency;

// Input i of the network is (coefficient i - means[i]) * scales[i]. Each channel has `count` of them.
typedef struct {
    int count; // 0 without --basis
    int channels, height, width;
    int downs, acrosses;    // frequencies in use along each side, padded to a multiple of 8
    float *down, *across;   // their cosines: (height,downs) and (width,acrosses)
    Frequency *frequencies; // (count)
    float *means, *scales;  // (channels,count). Zeros pad these three to a multiple of 4
} Basis;

HOST_DEVICE static inline int basis_inputs(const Basis *b) { return b->channels * b->count; }

// (length,count): orthonormal waves, as in the DCT-II
static inline float *cosine_table(int length, int count) {
    float *table = ALLOCATE(float, (size_t)length *count);
    for (size_t i = 0; i < (size_t)length; i++)
        for (int f = 0; f < count; f++)
            table[i * count + f] = (float)(sqrt((f ? 2.0 : 1.0) / length) * cos(M_PI * ((double)i + 0.5) * f / length));
    return table;
}

static inline int compare_keys(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

// The `count` longest waves of such images, not yet rescaled.
static inline Basis make_basis(const Images *images, int count) {
    int H = images->height, W = images->width;
    Basis b = {count, images->channels, H, W, 0, 0, NULL, NULL, NULL, NULL, NULL};
    if (!count) return b;
    uint64_t *keys = ALLOCATE(uint64_t, (size_t)H * W); // the squared frequency, and then the place to break ties
    for (uint64_t i = 0; i < (uint64_t)H * W; i++) {
        uint64_t down = i / W * W, across = i % W * H;
        keys[i] = (down * down + across * across) * MAX_PIXELS + i;
    }
    qsort(keys, (size_t)H * W, sizeof *keys, compare_keys);
    b.frequencies = ALLOCATE(Frequency, round_up(count, 4));
    for (int i = 0; i < count; i++) {
        Frequency f = {(int)(keys[i] % MAX_PIXELS) / W, (int)(keys[i] % MAX_PIXELS) % W};
        b.frequencies[i] = f;
        b.downs = max_int(b.downs, round_up(f.down + 1, 8));
        b.acrosses = max_int(b.acrosses, round_up(f.across + 1, 8));
    }
    free(keys);
    b.down = cosine_table(H, b.downs);
    b.across = cosine_table(W, b.acrosses);
    b.means = ALLOCATE(float, round_up(basis_inputs(&b), 4));
    b.scales = ALLOCATE(float, round_up(basis_inputs(&b), 4));
    for (int i = 0; i < basis_inputs(&b); i++) b.scales[i] = 1;
    return b;
}

static inline void free_basis(Basis *b) {
    void *buffers[] = {b->down, b->across, b->frequencies, b->means, b->scales};
    for (int i = 0; i < COUNT_OF(buffers); i++) free(buffers[i]);
}

// x (channels,count) from an image's pixels. The transform is separable: down the columns into between (downs,width),
// and then along its rows.
static inline void transform_image(float *__restrict x, float *__restrict between, const float *pixels,
                                   const Basis *b) {
    size_t W = (size_t)b->width;
    for (int first = 0; first < basis_inputs(b); first += b->count, pixels += b->height * W) {
        memset(between, 0, b->downs * W * sizeof(float));
        for (size_t row = 0; row < (size_t)b->height; row++)
            for (int f = 0; f < b->downs; f++)
                for (size_t col = 0; col < W; col++)
                    between[f * W + col] += b->down[row * b->downs + f] * pixels[row * W + col];
        for (int i = 0; i < b->count; i++) {
            const float *line = between + b->frequencies[i].down * W, *wave = b->across + b->frequencies[i].across;
            float sum = 0;
            for (size_t col = 0; col < W; col++) sum += line[col] * wave[col * b->acrosses];
            x[first + i] = (sum - b->means[first + i]) * b->scales[first + i];
        }
    }
}

// ---- The statistics, from some training images' coefficients: sample (rows,inputs) ----

// The sum of some of a column's elements, and of their squares.
typedef struct {
    double sum, squares;
} Sums;

HOST_DEVICE static inline Sums sum_column(const float *column, int first, int step, int rows, int inputs) {
    Sums sums = {0, 0};
    for (int row = first; row < rows; row += step) {
        double value = column[(size_t)row * inputs];
        sums.sum += value, sums.squares += value * value;
    }
    return sums;
}

HOST_DEVICE static inline void measure_coefficient(float *mean, float *deviation, Sums s, int rows) {
    *mean = (float)(s.sum / rows);
    *deviation = sqrtf((float)((s.squares - s.sum * s.sum / rows) / rows) + 1e-6f); // a constant must not divide by 0
}

// Dividing by the deviation itself would make the faintest detail, which is mostly noise, as loud as the digit's
// outline; its square root is the happy mean. The common factor gives an input MNIST's own squared norm, 75.
HOST_DEVICE static inline float coefficient_scale(const float *deviations, int i, int inputs) {
    float sum = 0;
    for (int j = 0; j < inputs; j++) sum += deviations[j];
    return sqrtf(75 / (sum * deviations[i]));
}

static inline void measure_basis(Basis *b, const float *sample, int rows) {
    int inputs = basis_inputs(b);
    float *deviations = ALLOCATE(float, inputs);
    for (int i = 0; i < inputs; i++)
        measure_coefficient(&b->means[i], &deviations[i], sum_column(sample + i, 0, 1, rows, inputs), rows);
    for (int i = 0; i < inputs; i++) b->scales[i] = coefficient_scale(deviations, i, inputs);
    free(deviations);
}

// ---- Folding ----

// A copy of the model with a first layer on pixels, whose weights and biases are left for the caller.
static inline Model model_on_pixels(const Model *model, const Basis *b) {
    Model folded = {model->shape, NULL, {NULL, NULL}, model->mean, model->activation};
    folded.shape.width[0] = b->channels * b->height * b->width;
    place_tensors(&folded.shape);
    folded.params = ALLOCATE(float, folded.shape.size);
    memcpy(folded.params + folded.shape.weight[1], model->params + model->shape.weight[1],
           (size_t)(model->shape.size - model->shape.weight[1]) * sizeof(float));
    return folded;
}

// What subtracting the means does to the sum of a unit with weights w (inputs).
static inline float folded_bias(float bias, const float *w, const Basis *b) {
    for (int i = 0; i < basis_inputs(b); i++) bias -= w[i] * b->scales[i] * b->means[i];
    return bias;
}

// A unit's weights on the pixels are its weights on the coefficients, sent through transform_image() transposed.
static inline Model fold_model(const Model *model, const Basis *b) {
    Model folded = model_on_pixels(model, b);
    size_t W = (size_t)b->width;
    float *between = ALLOCATE(float, b->downs *W);
    for (size_t plane = 0; plane < (size_t)model->shape.width[1] * b->channels; plane++) {
        const float *w = model->params + plane * b->count, *scales = b->scales + plane % b->channels * b->count;
        float *out = folded.params + plane * b->height * W;
        memset(between, 0, b->downs * W * sizeof(float));
        for (int i = 0; i < b->count; i++)
            for (size_t col = 0; col < W; col++)
                between[b->frequencies[i].down * W + col] +=
                    w[i] * scales[i] * b->across[col * b->acrosses + b->frequencies[i].across];
        for (size_t row = 0; row < (size_t)b->height; row++)
            for (int f = 0; f < b->downs; f++)
                for (size_t col = 0; col < W; col++)
                    out[row * W + col] += b->down[row * b->downs + f] * between[f * W + col];
    }
    for (int n = 0; n < model->shape.width[1]; n++)
        folded.params[folded.shape.bias[0] + n] =
            folded_bias(model->params[model->shape.bias[0] + n], model->params + (size_t)n * basis_inputs(b), b);
    free(between);
    return folded;
}

#endif
