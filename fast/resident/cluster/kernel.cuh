// The resident kernel's special case for Hopper: one small hidden layer in a single cluster, whose blocks write
// straight into each other's shared memory. docs/performance.md has a diagram.
//
// A block owns 16 hidden units: their weights in both layers stay in its registers. It can compute those units, and
// later their gradients, without any other block. Only the logits need all the units. So each step has one exchange:
// every block sends its partial sums of an image's logits to that image's owner, which adds them up, does the softmax,
// and sends the gradient back to all. The warps of a block have three jobs:
//
//   7 first-layer warps  hold 112 pixels' weights each, in the tensor cores' sums
//   1 second-layer warp  holds the second layer and the biases, and fetches images
//   4 head warps         take the images from hidden sums to logits, and back; each may own one
//
// All matrices are in the tensor cores' layout (mlpc/ptx.cuh): lane 4g + q holds row g, columns 2q and 2q + 1.
#ifndef FAST_RESIDENT_CLUSTER_KERNEL_CUH
#define FAST_RESIDENT_CLUSTER_KERNEL_CUH

#include "../../assumptions.cuh"
#include "../../prefetch.cuh"
#include "first_layer.cuh"
#include "head.cuh"
#include "second_layer.cuh"

namespace cluster {

template <class V>
__global__ static void __launch_bounds__(32 * WARPS, 1) kernel(Arguments p) {
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
    __shared__ Shared<V> s;
    if (threadIdx.x < HEAD_WARPS)
        mbarrier_init(&s.partials_ready[threadIdx.x], 1), mbarrier_init(&s.gradients_ready[threadIdx.x], 1);
    if (threadIdx.x < STAGES) mbarrier_init(&s.images_ready[threadIdx.x], 1);
    sync_cluster();                                         // no block writes to another before that one is ready
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); // tells the compiler that a warp does not split here
    if (warp < FIRST_WARPS) first_layer(s, p);
    else if (warp == FIRST_WARPS) second_layer(s, p);
    else if (p.cycles) head<V, true>(s, p, warp - FIRST_WARPS - 1);
    else head<V, false>(s, p, warp - FIRST_WARPS - 1);
    sync_cluster(); // nor leaves while its copies to the others may be under way
#endif
}

// The variant that trains a run; no function if none does.
struct Choice {
    void (*function)(Arguments);
    int rows;
    size_t image_bytes;
};

template <int TILES, int GROUPS, bool PLAIN>
static Choice choice_of() {
    using V = Variant<TILES, GROUPS, PLAIN>;
    return {kernel<V>, V::ROWS, sizeof(uint4) * STAGES * TILES * TILE_VECTORS};
}

static Choice choose(const Run *run) {
    const Shape *shape = &run->model.shape;
    const Settings *settings = &run->options.settings;
    int batch = settings->batch, classes = classes_of(shape);
    if (!HAS_ASYNC_STORES || gpu.arch < 90 || gpu.arch >= 120) return {};
    if (shape->layers != 2 || shape->width[0] > PIXELS || shape->width[1] > BLOCKS * UNITS) return {};
    if (batch > 32) return {}; // an SM takes in 32 bytes a cycle, and each of these needs every image
    if (classes <= 64 && is_plain_relu(settings) && is_plain_sgd(settings))
        return classes > 16 ? choice_of<2, 4, true>() : batch > 16 ? choice_of<2, 1, true>() : choice_of<1, 1, true>();
    if (classes > 16 || (settings->optimizer != SGD && settings->optimizer != MOMENTUM)) return {};
    return choice_of<2, 1, false>();
}

struct Launch {
    cudaLaunchAttribute size = {};
    cudaLaunchConfig_t config;

    Launch(Choice choice, cudaStream_t stream)
        : config{dim3(BLOCKS), dim3(32 * WARPS), choice.image_bytes, stream, &size, 1} {
        size.id = cudaLaunchAttributeClusterDimension;
        size.val.clusterDim = {BLOCKS, 1, 1};
    }
};

// How many such runs this GPU can train at once: 0 if the kernel does not fit this one. Clusters of 16 are optional, so
// ask.
static int runs_at_once(const Run *run) {
    Choice choice = choose(run);
    Launch l(choice, 0);
    int clusters = 0;
    if (choice.function &&
        (cudaFuncSetAttribute(choice.function, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)choice.image_bytes) ||
         cudaFuncSetAttribute(choice.function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) ||
         cudaOccupancyMaxActiveClusters(&clusters, choice.function, &l.config)))
        cudaGetLastError(); // a refusal is an answer
    return clusters;
}

static void launch(Choice choice, Trainer *t, const Chunk &chunk, float *losses, int steps,
                   unsigned long long *cycles) {
    const Network *net = &t->net;
    const Shape *shape = &net->shape;
    Arguments p = {net->params, net->moment1, shape->weight[0], shape->bias[0], shape->weight[1], shape->bias[1]};
    p.pixels = shape->width[0], p.hidden = shape->width[1], p.classes = shape->width[2], p.activation = net->activation;
    p.images = (const uint4 *)chunk.x.at, p.labels = chunk.labels, p.hyperparams = chunk.hyperparams;
    p.losses = losses, p.steps = steps, p.batch = t->run->options.settings.batch, p.smoothing = net->smoothing,
    p.cycles = cycles;
    Launch l(choice, t->stream);
    CUDA_CHECK(cudaLaunchKernelEx(&l.config, choice.function, p));
}

} // namespace cluster

#endif
