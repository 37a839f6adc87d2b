// Batches on the GPU, the same as batches.h makes on the host. The images never leave the GPU: the host only says which
// steps come next, and kernels shuffle, distort and convert.
#ifndef MLPC_BATCHES_CUH
#define MLPC_BATCHES_CUH

#include "basis.cuh"
#include "dispatch.cuh"
#include "distort.cuh"

// Scratch memory for making batches, and the stream to make them in.
struct Loader {
    Ops ops;
    int *indices;                                     // (images), or (images,channels) for distorting them, with:
    float *affine, *noise, *field, *resampled, *taps; // as in augment() of batches.h
    float *between;                                   // the two passes of a basis's transform
};

inline float *take_between(Arena *arena, const Basis *b, size_t count) {
    return take<float>(arena, count * b->channels * b->width * b->downs);
}

// For up to `count` images at a time.
inline Loader create_loader(Arena *arena, const Run *run, size_t count, cudaStream_t stream) {
    int augment = run->options.settings.augment, size = pixel_count(run);
    Loader loader = {};
    for (Op op : {BLUR, RESAMPLE}) loader.ops.version[op] = swaps[op] ? swaps[op] : default_version(op);
    loader.ops.stream = stream;
    loader.ops.workspace = take<char>(arena, swaps[BLUR] || swaps[RESAMPLE] ? WORKSPACE_BYTES : 0);
    loader.indices = take<int>(arena, count * MAX_CHANNELS);
    loader.between = take_between(arena, &run->basis, count);
    loader.affine = take<float>(arena, augment ? 6 * count * MAX_CHANNELS : 0);
    loader.resampled = take<float>(arena, augment ? count * size : 0);
    if (augment != ELASTIC) return loader;
    float taps[ELASTIC_TAPS];
    elastic_taps(taps);
    loader.noise = take<float>(arena, 2 * count * size);
    loader.field = take<float>(arena, 2 * count * size);
    loader.taps = take<float>(arena, ELASTIC_TAPS);
    copy_and_wait(loader.taps, taps, ELASTIC_TAPS, arena->stream);
    return loader;
}

// Some steps of one epoch. Each step's batch is padded to `rows` images.
struct Steps {
    int first, count, rows;
};

// A thread for each place in each batch: which image goes there, and how it is distorted. Padding repeats image 0, with
// the label -1.
__global__ static void shuffle_kernel(int *labels, int *indices, float *affine, Images images, Settings settings,
                                      Steps steps, int epoch_steps) {
    int slot = blockIdx.x * blockDim.x + threadIdx.x, row = slot % steps.rows, step = steps.first + slot / steps.rows;
    if (slot >= steps.count * steps.rows) return;
    int epoch = step / epoch_steps, position = step % epoch_steps * settings.batch + row;
    bool real = row < settings.batch && position < images.count;
    int index = real ? shuffled(settings.seed, epoch, position, images.count) : 0;
    labels[slot] = real ? images.device_labels[index] : -1;
    int planes = settings.augment ? images.channels : 1; // each channel is distorted as an image of its own
    for (int c = 0; c < planes; c++) {
        indices[slot * planes + c] = index * planes + c;
        if (settings.augment)
            draw_affine(affine + 6 * (slot * planes + c), &settings, epoch, index, images.height, images.width);
    }
}

__global__ static void noise_kernel(float *noise, const int *indices, float distortion, uint64_t key, int size,
                                    int channels) {
    int image = indices[blockIdx.x] / channels;
    for (int i = threadIdx.x; i < size; i += blockDim.x)
        noise[(size_t)blockIdx.x * size + i] = draw_displacement(distortion, key, image, i, size);
}

// Where gather_kernel puts the network's input: here, in the rows of a matrix. Engines have other layouts.
struct DenseRows {
    float *x;
    int cols;
    __device__ void store(int row, int pixel, Four<float> values) const {
        store4(x + (size_t)row * cols + pixel, values, cols - pixel);
    }
};

// Normalizes images[indices], or all the images in order. A block of 256 threads does 16 images, and a thread four
// pixels of one. Columns past an image's last pixel get 0.
template <class Output, class Grey>
__global__ static void gather_kernel(Output out, const Grey *images, const int *indices, int count, int size,
                                     float mean, float contrast) {
    int row = 16 * blockIdx.x + threadIdx.x / 4 % 2 * 8 + threadIdx.x / 8 % 8;
    if (row >= count) return;
    const Grey *image = images + (size_t)(indices ? indices[row] : row) * size;
#pragma unroll 4
    for (int pixel = threadIdx.x / 64 * 16 + threadIdx.x % 4 * 4; pixel < out.cols; pixel += 64) {
        Four<Grey> grey = load4(image + pixel, size - pixel);
        Four<float> values;
        if constexpr (sizeof(Grey) > 1) // only distorted images
            for (Grey &level : grey.at) level = sharpen(level, contrast);
        for (int j = 0; j < 4; j++) values.at[j] = pixel + j < size ? normalize(grey.at[j], mean) : 0;
        out.store(row, pixel, values);
    }
}

// The network's input from images[indices], or from all the images in order.
template <class Output, class Grey>
static void make_inputs(Output out, float *between, const Grey *images, const int *indices, int count, int size,
                        const Basis &b, float mean, float contrast, cudaStream_t stream) {
    if (!b.count) {
        gather_kernel<<<ceil_div(count, 16), 256, 0, stream>>>(out, images, indices, count, size, mean, contrast);
        return;
    }
    transform_columns_kernel<<<ceil_div(count * b.channels * b.width * (b.downs / 4), 256), 256, 0, stream>>>(
        (Four<float> *)between, images, indices, count, b, mean, contrast);
    transform_rows_kernel<<<ceil_div(count, 8), 256, 0, stream>>>(out, between, count, b);
}

// Fills `out` and `labels` with steps.count * steps.rows images.
template <class Output>
static void load_batches(Output out, int *labels, const Loader &loader, const Run *run, Steps steps) {
    const Settings *settings = &run->options.settings;
    const Images &images = run->inputs->data.train;
    cudaStream_t stream = loader.ops.stream;
    int count = steps.count * steps.rows, size = image_size(&images);
    shuffle_kernel<<<ceil_div(count, 64), 64, 0, stream>>>(labels, loader.indices, loader.affine, images, *settings,
                                                           steps, run->epoch_steps);
    if (settings->augment == NO_AUGMENT)
        return make_inputs(out, loader.between, images.device_pixels, loader.indices, count, size, run->basis,
                           run->model.mean, 0, stream);
    int planes = count * images.channels;
    if (settings->augment == ELASTIC) {
        int epoch = steps.first / run->epoch_steps;
        noise_kernel<<<planes, 128, 0, stream>>>(loader.noise, loader.indices, distortion_in_epoch(settings, epoch),
                                                 random_key(settings->seed, RANDOM_ELASTIC, epoch),
                                                 2 * images.height * images.width, images.channels);
        launch(loader.ops,
               Blur{loader.field, loader.noise, loader.taps, 2 * planes, images.height, images.width, ELASTIC_RADIUS});
    }
    launch(loader.ops, Resample{loader.resampled, images.device_pixels, loader.indices, loader.affine, loader.field,
                                planes, images.height, images.width});
    make_inputs(out, loader.between, loader.resampled, NULL, count, size, run->basis, run->model.mean,
                (float)settings->sharpen, stream);
}

// ---- One Batch at a time, with its x and labels on the device ----

// A short last batch is padded, so that every step launches the same kernels.
static void load_training_batch(Batch *batch, const Loader &loader, const Run *run, int step) {
    batch->count = run->options.settings.batch;
    load_batches(DenseRows{batch->x, run->model.shape.width[0]}, batch->labels, loader, run, {step, 1, batch->count});
}

inline Batch allocate_batch(Arena *arena, size_t capacity, int inputs) {
    return {0, take<float>(arena, capacity * inputs), take<int>(arena, capacity)};
}

// For a run that may have a basis. Measuring that counts as training.
static Batch allocate_batch(Arena *arena, Run *run, size_t capacity, Stopwatch stopwatch) {
    int inputs = run->model.shape.width[0];
    Batch batch = allocate_batch(arena, capacity, inputs);
    run->basis = {};
    if (!run->options.settings.basis) return batch;
    batch.basis = run->basis = make_basis(arena, &run->inputs->data.train, run->options.settings.basis);
    batch.between = take_between(arena, &batch.basis, capacity);
    Run sampling = sampling_run(run);
    Batch sample = allocate_batch(arena, run->sample_size, inputs);
    Loader loader = create_loader(arena, &sampling, run->sample_size, arena->stream);
    run->progress.train_ms += time_on_gpu(stopwatch, arena->stream, [&] {
        load_training_batch(&sample, loader, &sampling, 0);
        measure_basis_kernel<<<1, 256, 0, arena->stream>>>(batch.basis, batch.x, sample.x, sample.count);
    });
    return batch;
}

__global__ static void widen_labels_kernel(int *labels, const uint8_t *bytes, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) labels[i] = bytes ? bytes[i] : -1;
}

// Up to `capacity` images from `first` on, in order and undistorted.
static void load_images(Batch *batch, const Images *images, int first, int capacity, float mean, cudaStream_t stream) {
    int count = batch->count = min_int(capacity, images->count - first), size = image_size(images);
    const uint8_t *labels = images->labels ? images->device_labels + first : NULL;
    widen_labels_kernel<<<ceil_div(count, 256), 256, 0, stream>>>(batch->labels, labels, count);
    DenseRows out = {batch->x, batch->basis.count ? basis_inputs(&batch->basis) : size};
    make_inputs(out, batch->between, images->device_pixels + (size_t)first * size, NULL, count, size, batch->basis,
                mean, 0, stream);
}

// How many images a pass of the network must have room for: a training batch, or as many as are evaluated at once.
inline int rows_needed(const Run *run) {
    int images = max_int(run->inputs->data.test.count, run->inputs->unlabelled.count);
    return max_int(run->options.settings.batch,
                   min_int(min_int(images, 8192), (1 << 22) / max_int(1, widest_row(run))));
}

inline void upload(Images *images) {
    if (images->labels) images->device_labels = gpu_clone(images->labels, images->count);
    if (images->pixels) images->device_pixels = gpu_clone(images->pixels, (size_t)images->count * image_size(images));
}

#endif
