// --basis on the GPU. basis.h has the formulas, and the CPU's versions. Here a Basis points to device memory.
#ifndef MLPC_BASIS_CUH
#define MLPC_BASIS_CUH

#include "../gpu/device.cuh"
#include "../gpu/vector.cuh"
#include "batches.h"

template <class T>
void move_to_device(T **array, size_t count, Arena *arena) {
    T *on_host = *array;
    copy_and_wait(*array = take<T>(arena, count), on_host, count, arena->stream);
    free(on_host);
}

inline Basis make_basis(Arena *arena, const Images *images, int count) {
    Basis b = make_basis(images, count);
    move_to_device(&b.down, (size_t)b.height * b.downs, arena);
    move_to_device(&b.across, (size_t)b.width * b.acrosses, arena);
    move_to_device(&b.frequencies, round_up(count, 4), arena);
    move_to_device(&b.means, round_up(basis_inputs(&b), 4), arena);
    move_to_device(&b.scales, round_up(basis_inputs(&b), 4), arena);
    return b;
}

// ---- The transform op by op, for images that one_pass.cuh cannot take ----

// The first pass: between (count,channels,width,downs), from images[indices] or all the images in order. A
// thread takes one column of one channel, and four frequencies.
template <class Grey>
__global__ static void transform_columns_kernel(Four<float> *between, const Grey *images, const int *indices, int count,
                                                Basis b, float mean, float contrast) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t fours = b.downs / 4, line = (uint32_t)(i / fours), plane = line / b.width, image = plane / b.channels;
    if (image >= (uint32_t)count) return;
    if (indices) plane += (indices[image] - image) * b.channels;
    const Grey *pixel = images + (size_t)plane * b.height * b.width + line % b.width;
    const Four<float> *wave = (const Four<float> *)b.down + (i - (size_t)line * fours);
    Four<float> sums = {};
#pragma unroll 7
    for (int row = 0; row < b.height; row++, pixel += b.width, wave += fours) {
        float value = normalize(sizeof(Grey) > 1 ? sharpen(*pixel, contrast) : *pixel, mean);
        Four<float> cosines = *wave;
        for (int j = 0; j < 4; j++) sums.at[j] += cosines.at[j] * value;
    }
    between[i] = sums;
}

// The second pass. A warp takes an image, and a thread four of its inputs. Columns past the last input get 0.
template <class Output>
__global__ static void transform_rows_kernel(Output out, const float *between, int count, Basis b) {
    int image = (int)(blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32), inputs = basis_inputs(&b);
    if (image >= count) return;
    between += (size_t)image * b.channels * b.width * b.downs;
    for (int first = (int)threadIdx.x % 32 * 4; first < out.cols; first += 128) {
        int lines[4], waves[4];
        for (int j = 0; j < 4; j++) {
            int i = min(first + j, inputs - 1);
            lines[j] = i / b.count * b.width * b.downs + b.frequencies[i % b.count].down;
            waves[j] = b.frequencies[i % b.count].across;
        }
        Four<float> x = {};
#pragma unroll 4
        for (int col = 0; col < (first < inputs ? b.width : 0); col++)
            for (int j = 0; j < 4; j++)
                x.at[j] += between[lines[j] + col * b.downs] * b.across[waves[j] + col * b.acrosses];
        for (int j = 0, i = first; j < 4; j++, i++) x.at[j] = i < inputs ? (x.at[j] - b.means[i]) * b.scales[i] : 0;
        out.store(image, first, x);
    }
}

// ---- Measuring and folding. Both count as training, which may be over in a millisecond ----

// A block takes a coefficient, and its threads take the rows in turn.
const int MEASURING_THREADS = 64;
__global__ static void measure_basis_kernel(Basis b, float *deviations, const float *sample, int rows) {
    __shared__ Sums parts[MEASURING_THREADS];
    int i = (int)blockIdx.x;
    parts[threadIdx.x] = sum_column(sample + i, (int)threadIdx.x, MEASURING_THREADS, rows, basis_inputs(&b));
    __syncthreads(); // every part is in
    if (threadIdx.x > 0) return;
    Sums all = {0, 0};
    for (Sums part : parts) all.sum += part.sum, all.squares += part.squares;
    measure_coefficient(&b.means[i], &deviations[i], all, rows);
}

__global__ static void scale_basis_kernel(Basis b, const float *deviations) {
    int i = (int)(blockIdx.x * blockDim.x + threadIdx.x);
    if (i < basis_inputs(&b)) b.scales[i] = coefficient_scale(deviations, i, basis_inputs(&b));
}

// The units' weights on the pixels, and their biases, from those on the coefficients. A block takes 32 pixels of
// several units. Its warps share the waves, and then each adds up one unit's parts. One more pixel stands for the bias.
const int FOLDED_UNITS = 8;
__global__ static void fold_kernel(float *w_out, float *bias_out, const float *w, const float *bias, int units,
                                   Basis b) {
    __shared__ float parts[FOLDED_UNITS][FOLDED_UNITS][32];
    int first = (int)blockIdx.y * FOLDED_UNITS, count = min(FOLDED_UNITS, units - first), inputs = basis_inputs(&b);
    int size = b.height * b.width, pixels = b.channels * size, pixel = (int)(blockIdx.x * 32 + threadIdx.x);
    int warp = (int)threadIdx.y;
    w += (size_t)first * inputs;
    float sums[FOLDED_UNITS] = {};
    auto add = [&](int input, float wave) {
        wave *= b.scales[input];
        for (int j = 0; j < FOLDED_UNITS; j++) sums[j] += w[min(j, count - 1) * inputs + input] * wave;
    };
    const float *down = b.down + (size_t)(pixel % size / b.width) * b.downs;
    const float *across = b.across + (size_t)(pixel % b.width) * b.acrosses;
#pragma unroll 4
    for (int i = warp; i < (pixel < pixels ? b.count : 0); i += FOLDED_UNITS)
        add(pixel / size * b.count + i, down[b.frequencies[i].down] * across[b.frequencies[i].across]);
#pragma unroll 4
    for (int i = warp; i < (pixel == pixels ? inputs : 0); i += FOLDED_UNITS) add(i, -b.means[i]);
    for (int j = 0; j < FOLDED_UNITS; j++) parts[j][warp][threadIdx.x] = sums[j];
    __syncthreads(); // every warp's parts are in
    float sum = 0;
    for (const auto &part : parts[warp]) sum += part[threadIdx.x];
    if (warp < count && pixel < pixels) w_out[(size_t)(first + warp) * pixels + pixel] = sum;
    if (warp < count && pixel == pixels) bias_out[first + warp] = bias[first + warp] + sum;
}

// Ends a run with a basis: folds the first layer of `params`, on the device. That counts as training.
static inline Model fold_basis(Run *run, const float *params, Arena *arena, Stopwatch stopwatch) {
    const Basis *b = &run->basis;
    if (!needs_folding(run)) return {};
    Model folded = model_on_pixels(&run->model, b);
    const Shape *from = &run->model.shape, *to = &folded.shape;
    float *layer = take<float>(arena, to->weight[1]);
    cudaFuncAttributes attributes;
    CUDA_CHECK(cudaFuncGetAttributes(&attributes, fold_kernel)); // loads its code before the clock starts
    run->progress.train_ms += time_on_gpu(stopwatch, arena->stream, [&] {
        dim3 grid(ceil_div(to->width[0] + 1, 32), ceil_div(to->width[1], FOLDED_UNITS)), block(32, FOLDED_UNITS);
        fold_kernel<<<grid, block, 0, arena->stream>>>(layer, layer + to->bias[0], params, params + from->bias[0],
                                                       to->width[1], *b);
    });
    CUDA_CHECK(cudaGetLastError());
    if (run->options.save) copy_and_wait(folded.params, layer, to->weight[1], arena->stream);
    return folded;
}

#endif
