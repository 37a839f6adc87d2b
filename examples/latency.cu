// Low-latency inference: how soon can a saved model answer for one image?
//
//   make latency MODEL=model.safetensors        or        build/examples/latency MODEL DATA_FOLDER
//
// One image through 784-256-10 is 0.4 MFLOP, which is nothing to a GPU. The time goes into telling the GPU that there
// is work, and hearing that it is done. So the three ways here do the same arithmetic, and differ only in that:
//
//   launch       a kernel for each layer, and then a wait for the stream
//   graph        those launches, recorded once and replayed with one call
//   persistent   one kernel that is already running, and watches the host's memory for the next image
//
// None of them copies. The image and the logits are in mapped memory: pinned on the host, where a kernel reaches it
// across the bus. A round trip runs from "the host has the image's bytes" to "the host has the logits".

#define TESTING // the trainer without its main, for its activation()
#include "train_mlp.cu"

#include <algorithm>

const int WARPS = BLOCK / 32;

// The model, on the host or on the device, for one image at a time.
struct Mlp {
    Shape shape;
    const float *params;
    int activation;
    float mean;
};

// What unit n of layer l passes on, given its weighted sum.
HOST_DEVICE static inline float finish_unit(const Mlp &mlp, int l, int n, float sum) {
    float z = sum + mlp.params[mlp.shape.bias[l] + n];
    return l + 1 < mlp.shape.layers ? activation(mlp.activation, z) : z;
}

// A warp works out one unit from x (K), in shared memory. Its lanes read neighbouring weights.
__device__ static float unit_output(const Mlp &mlp, int l, int n, const float *x) {
    int K = mlp.shape.width[l];
    const float *w = mlp.params + mlp.shape.weight[l] + (size_t)n * K;
    float sum = 0;
#pragma unroll 8 // so that several loads are under way at once
    for (int k = threadIdx.x % 32; k < K; k += 32) sum += __ldg(w + k) * x[k];
    return finish_unit(mlp, l, n, warp_sum(sum));
}

// Pixels cross the bus four to a word.
HOST_DEVICE static inline int image_words(const Mlp &mlp) { return ceil_div(mlp.shape.width[0], 4); }

__device__ static void unpack_pixels(float *x, int word, unsigned pixels, float mean) {
    for (int j = 0; j < 4; j++) x[4 * word + j] = normalize((float)(pixels >> 8 * j & 255), mean);
}

static size_t shared_bytes(const Mlp &mlp) { return sizeof(float) * round_up(widest(&mlp.shape), 4); }

// With unified addressing, the same pointer serves on the host and in kernels.
template <class T>
static T *allocate_mapped(size_t count) {
    void *memory;
    CUDA_CHECK(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped));
    memset(memory, 0, count * sizeof(T));
    return (T *)memory;
}

// ---------------------------------------------------------------------------------------------------------------------
// Timing

struct Requests {
    const Images *images;
    int count;     // the first few warm up, and then the images repeat
    float *wanted; // (images,classes): the CPU's logits
};
const int WARM_UP = 200;

// Times round_trip(logits, pixels, request number) for each request, and prints a row. The median says what is usual,
// and the 99th percentile what one request in a hundred has to put up with.
template <class Function>
static void time_requests(const char *name, const Mlp &mlp, Requests requests, Function round_trip) {
    const Images *images = requests.images;
    int classes = classes_of(&mlp.shape), timed = requests.count - WARM_UP, correct = 0;
    float *logits = ALLOCATE(float, classes);
    double *us = ALLOCATE(double, requests.count);
    for (int request = 0; request < requests.count; request++) {
        size_t image = request % images->count;
        double began_ms = clock_ms();
        round_trip(logits, images->pixels + image * image_size(images), request);
        us[request] = 1e3 * (clock_ms() - began_ms);

        const float *wanted = requests.wanted + image * classes;
        float largest = 1;
        for (int j = 0; j < classes; j++) largest = fmaxf(largest, fabsf(wanted[j]));
        for (int j = 0; j < classes; j++)
            if (!(fabsf(logits[j] - wanted[j]) <= 1e-4f * largest))
                fail("%s gives image %zu a logit of %g, and the CPU %g; look for a value that is read too early", name,
                     image, logits[j], wanted[j]);
        correct += request < images->count && argmax(logits, classes) == images->labels[image];
    }
    std::partial_sort(us + WARM_UP, us + requests.count, us + requests.count); // all of them
    printf("%-11s %9.1f %9.1f %8d / %d\n", name, us[WARM_UP + timed / 2], us[WARM_UP + timed - timed / 100 - 1],
           correct, images->count);
    free(logits);
    free(us);
}

// ---------------------------------------------------------------------------------------------------------------------
// One core of the CPU. It has no bus to cross, but must read every weight itself.

// `scratch` is (2,widest).
static void forward_on_cpu(float *logits, const uint8_t *pixels, const Mlp &mlp, float *scratch) {
    float *x = scratch, *out = scratch + round_up(widest(&mlp.shape), 16);
    for (int k = 0; k < mlp.shape.width[0]; k++) x[k] = normalize(pixels[k], mlp.mean);
    for (int l = 0; l < mlp.shape.layers; l++, std::swap(x, out)) {
        int K = mlp.shape.width[l], N = mlp.shape.width[l + 1];
        for (int n = 0; n < N; n++) {
            const float *w = mlp.params + mlp.shape.weight[l] + (size_t)n * K;
            float sum = 0;
#pragma omp simd reduction(+ : sum) // lets the compiler add in any order, and so in vectors
            for (int k = 0; k < K; k++) sum += w[k] * x[k];
            out[n] = finish_unit(mlp, l, n, sum);
        }
    }
    memcpy(logits, x, sizeof(float) * classes_of(&mlp.shape));
}

// ---------------------------------------------------------------------------------------------------------------------
// A launch for each layer, and the same as a graph

// out (N) = layer l of `in`, which is packed pixels for the first layer, and floats for the others.
__global__ static void layer_kernel(float *out, const void *in, __grid_constant__ const Mlp mlp, int l) {
    extern __shared__ float x[];
    if (l == 0)
        for (int i = threadIdx.x; i < image_words(mlp); i += BLOCK)
            unpack_pixels(x, i, ((const unsigned *)in)[i], mlp.mean);
    else
        for (int k = threadIdx.x; k < mlp.shape.width[l]; k += BLOCK) x[k] = ((const float *)in)[k];
    __syncthreads(); // x is whole
    int n = thread_number() / 32;
    if (n >= mlp.shape.width[l + 1]) return;
    float value = unit_output(mlp, l, n, x);
    if (threadIdx.x % 32 == 0) out[n] = value;
}

static void time_launches_and_graph(const Mlp &mlp, Requests requests, cudaStream_t stream) {
    const Shape *shape = &mlp.shape;
    void *buffers[MAX_LAYERS + 1]; // each layer's input, and then the logits
    buffers[0] = allocate_mapped<unsigned>(image_words(mlp));
    for (int l = 1; l < shape->layers; l++) buffers[l] = gpu_allocate<float>(shape->width[l]);
    buffers[shape->layers] = allocate_mapped<float>(classes_of(shape));
    allow_shared_bytes(layer_kernel, shared_bytes(mlp));

    auto launch_layers = [&] {
        for (int l = 0; l < shape->layers; l++)
            layer_kernel<<<ceil_div(shape->width[l + 1], WARPS), BLOCK, shared_bytes(mlp), stream>>>(
                (float *)buffers[l + 1], buffers[l], mlp, l);
        CUDA_CHECK(cudaGetLastError());
    };
    auto time_way = [&](const char *name, auto enqueue) {
        time_requests(name, mlp, requests, [&](float *logits, const uint8_t *pixels, int) {
            memcpy(buffers[0], pixels, shape->width[0]);
            enqueue();
            CUDA_CHECK(cudaStreamSynchronize(stream));
            memcpy(logits, buffers[shape->layers], sizeof(float) * classes_of(shape));
        });
    };
    time_way("launch", launch_layers);
    cudaGraphExec_t graph = capture_graph(stream, launch_layers); // it keeps the addresses, so every image uses them
    time_way("graph", [&] { CUDA_CHECK(cudaGraphLaunch(graph, stream)); });
}

// ---------------------------------------------------------------------------------------------------------------------
// A persistent kernel. No CUDA call is left in a round trip. The price is that it holds its multiprocessors, and keeps
// them spinning, also while there is nothing to do.
//
// With no kernel boundaries, a reader must find out for itself when a value is ready. A separate flag would need a
// fence between data and flag, and a second trip to memory. So each value carries its own: 32 bits of data and the
// request's number share a 64-bit word, which is written and read in one piece. `volatile` makes every access go to
// memory, and not to a register or to the multiprocessor's own cache.

typedef volatile unsigned long long Word;

// The memory starts as zeros, which must not look like request 0.
HOST_DEVICE static inline void post(Word *word, unsigned data, int request) { *word = (request + 1ull) << 32 | data; }

HOST_DEVICE static inline bool try_to_take(unsigned *data, const Word *word, int request) {
    unsigned long long seen = *word;
    *data = (unsigned)seen;
    return seen >> 32 == request + 1ull;
}

__device__ static unsigned wait_for(const Word *word, int request) {
    unsigned data;
    while (!try_to_take(&data, word, request)) {
    }
    return data;
}

// No word is overwritten too early. The host sends an image only when it has every logit of the one before, and those
// depend on every unit, so all the blocks have read what they needed.
struct Mailboxes {
    Word *image;                 // mapped
    Word *input[MAX_LAYERS + 1]; // of each layer, on the device; and then the logits, mapped
};

// Answers `requests` requests, and ends.
__global__ static void server_kernel(__grid_constant__ const Mailboxes mail, __grid_constant__ const Mlp mlp,
                                     int requests) {
    extern __shared__ float x[];
    for (int request = 0; request < requests; request++) {
        // If every block polled the host, their reads would queue on the bus. One does, and passes the image on.
        for (int i = threadIdx.x; i < image_words(mlp) && blockIdx.x == 0; i += BLOCK)
            post(mail.input[0] + i, wait_for(mail.image + i, request), request);
        for (int l = 0; l < mlp.shape.layers; l++) {
            int K = mlp.shape.width[l], N = mlp.shape.width[l + 1];
            if ((int)blockIdx.x * WARPS >= N) continue; // nobody would wait for this block, so it must not read
            __syncthreads();                            // the layer before has finished with x
            if (l == 0)
                for (int i = threadIdx.x; i < image_words(mlp); i += BLOCK)
                    unpack_pixels(x, i, wait_for(mail.input[0] + i, request), mlp.mean);
            else
                for (int k = threadIdx.x; k < K; k += BLOCK)
                    x[k] = __uint_as_float(wait_for(mail.input[l] + k, request));
            __syncthreads(); // x is whole
            // A warp has the same units in every request, so their weights stay in its multiprocessor's cache.
            for (int n = thread_number() / 32; n < N; n += (int)gridDim.x * WARPS) {
                float value = unit_output(mlp, l, n, x);
                if (threadIdx.x % 32 == 0) post(mail.input[l + 1] + n, __float_as_uint(value), request);
            }
        }
    }
}

// The host's wait_for(). Now and then it asks whether the kernel has failed, or it might wait for ever.
static float receive_logit(const Word *word, int request, cudaStream_t stream) {
    unsigned data;
    for (unsigned tries = 1; !try_to_take(&data, word, request); tries++) {
        cudaError_t state = tries % (1 << 20) ? cudaErrorNotReady : cudaStreamQuery(stream);
        if (state != cudaErrorNotReady) CUDA_CHECK(state);
    }
    float logit;
    memcpy(&logit, &data, sizeof logit);
    return logit;
}

static void time_persistent(Mlp mlp, Requests requests, cudaStream_t stream) {
    const Shape *shape = &mlp.shape;
    Mailboxes mail = {allocate_mapped<unsigned long long>(image_words(mlp))};
    int most_units = 0;
    for (int l = 0; l < shape->layers; l++) {
        mail.input[l] = gpu_allocate<unsigned long long>(shape->width[l]);
        most_units = max_int(most_units, shape->width[l + 1]);
    }
    mail.input[shape->layers] = allocate_mapped<unsigned long long>(classes_of(shape));
    unsigned *packed = ALLOCATE(unsigned, image_words(mlp));

    // Blocks wait for each other, so all must be running at once. A cooperative launch promises that, or fails.
    int blocks = min_int(gpu.multiprocessors, ceil_div(most_units, WARPS));
    void *arguments[] = {&mail, &mlp, &requests.count};
    allow_shared_bytes(server_kernel, shared_bytes(mlp));
    CUDA_CHECK(cudaLaunchCooperativeKernel((void *)server_kernel, blocks, BLOCK, arguments, shared_bytes(mlp), stream));
    time_requests("persistent", mlp, requests, [&](float *logits, const uint8_t *pixels, int request) {
        memcpy(packed, pixels, shape->width[0]);
        for (int i = 0; i < image_words(mlp); i++) post(mail.image + i, packed[i], request);
        for (int j = 0; j < classes_of(shape); j++)
            logits[j] = receive_logit(mail.input[shape->layers] + j, request, stream);
    });
    CUDA_CHECK(cudaStreamSynchronize(stream));
    free(packed);
}

// ---------------------------------------------------------------------------------------------------------------------

int main(int argc, char **argv) {
    if (argc != 3) fail_usage("give a model and a data folder: %s model.safetensors data/mnist", argv[0]);
    static Inputs inputs;
    Options options = default_options();
    options.load = argv[1], options.data = argv[2], options.settings.epochs = 0;
    open_inputs(&inputs, &options, clock_ms());
    Images *images = &inputs.data.test;
    if (!images->count) fail("%s has no test images; name a folder with t10k files", options.data);
    images->count = min_int(images->count, 10000);
    const Model *model = &inputs.start.model;
    Mlp mlp = {model->shape, model->params, inputs.options.settings.activation, model->mean};

    size_t classes = classes_of(&mlp.shape);
    Requests requests = {images, WARM_UP + max_int(images->count, 1000), ALLOCATE(float, classes * images->count)};
    float *scratch = allocate_aligned((size_t)2 * round_up(widest(&mlp.shape), 16));
    for (size_t i = 0; i < (size_t)images->count; i++)
        forward_on_cpu(requests.wanted + i * classes, images->pixels + i * image_size(images), mlp, scratch);
    if (!all_finite(requests.wanted, (int)classes * images->count))
        fail("%s gives logits that are not finite; use a model that has not diverged", options.load);
    printf("One image's round trip, in microseconds, over %d requests\n\n", requests.count - WARM_UP);
    printf("%-11s %9s %9s %8s\n", "way", "median", "99th", "correct");
    time_requests("cpu", mlp, requests,
                  [&](float *logits, const uint8_t *pixels, int) { forward_on_cpu(logits, pixels, mlp, scratch); });

    create_context(&gpu);
    open_gpu(&gpu);
    if (shared_bytes(mlp) > (size_t)gpu.shared_bytes)
        fail("a layer of %d values does not fit in this GPU's shared memory; use a model with at most %d",
             widest(&mlp.shape), gpu.shared_bytes / 4);
    mlp.params = gpu_clone(model->params, mlp.shape.size);
    cudaStream_t stream = create_stream(true);
    time_launches_and_graph(mlp, requests, stream);
    time_persistent(mlp, requests, stream);
    printf("\non %s; every logit agrees with the CPU's\n", gpu.name);
    check_standard_output();
    free(requests.wanted);
    free(scratch);
    return 0;
}
