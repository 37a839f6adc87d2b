// --basis on the GPU. basis.h has the formulas, and the CPU's versions. Here a Basis points to device memory.
#ifndef MLPC_BASIS_CUH
#define MLPC_BASIS_CUH

#include "batches.h"
#include "device.cuh"
#include "vector.cuh"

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
    move_to_device(&b.frequencies, count, arena);
    move_to_device(&b.means, basis_inputs(&b), arena);
    move_to_device(&b.scales, basis_inputs(&b), arena);
    return b;
}

// The transform's first pass: between (count,channels,width,downs), from images[indices] or all the images in order. A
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

// One block. `deviations` (inputs) is scratch.
__global__ static void measure_basis_kernel(Basis b, float *deviations, const float *sample, int rows) {
    int inputs = basis_inputs(&b);
    for (int i = (int)threadIdx.x; i < inputs; i += (int)blockDim.x)
        measure_coefficient(&b.means[i], &deviations[i], sample + i, rows, inputs);
    __syncthreads(); // every deviation is in
    for (int i = (int)threadIdx.x; i < inputs; i += (int)blockDim.x)
        b.scales[i] = coefficient_scale(deviations, i, inputs);
}

// A block a unit: its weights (pixels) and its bias, from those on the coefficients. Each pixel sums the waves there.
__global__ static void fold_kernel(float *w_out, float *bias_out, const float *w, const float *bias, Basis b) {
    size_t unit = blockIdx.x;
    int size = b.height * b.width;
    w += unit * basis_inputs(&b);
    for (int pixel = (int)threadIdx.x; pixel < b.channels * size; pixel += (int)blockDim.x) {
        const float *down = b.down + (size_t)(pixel % size / b.width) * b.downs;
        const float *across = b.across + (size_t)(pixel % b.width) * b.acrosses;
        float sum = 0;
        for (int i = 0, at = pixel / size * b.count; i < b.count; i++, at++)
            sum += w[at] * b.scales[at] * down[b.frequencies[i].down] * across[b.frequencies[i].across];
        w_out[unit * b.channels * size + pixel] = sum;
    }
    if (threadIdx.x == blockDim.x - 1) bias_out[unit] = folded_bias(bias[unit], w, &b);
}

// Ends a run with a basis: folds the first layer of `params`, on the device. That counts as training.
inline void fold_basis(Run *run, const float *params, Arena *arena, Stopwatch stopwatch) {
    const Basis *b = &run->basis;
    if (!needs_folding(run)) return;
    run->folded = model_on_pixels(&run->model, b);
    const Shape *from = &run->model.shape, *to = &run->folded.shape;
    float *layer = take<float>(arena, to->weight[1]);
    cudaFuncAttributes attributes;
    CUDA_CHECK(cudaFuncGetAttributes(&attributes, fold_kernel)); // loads its code before the clock starts
    run->progress.train_ms += time_on_gpu(stopwatch, arena->stream, [&] {
        fold_kernel<<<from->width[1], 256, 0, arena->stream>>>(layer, layer + to->bias[0], params,
                                                               params + from->bias[0], *b);
    });
    CUDA_CHECK(cudaGetLastError());
    if (run->options.save) copy_and_wait(run->folded.params, layer, to->weight[1], arena->stream);
}

#endif
