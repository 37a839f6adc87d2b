// Which variant of the shallow kernel trains a run, if any, and its launch.
#ifndef FAST_RESIDENT_SHALLOW_LAUNCH_CUH
#define FAST_RESIDENT_SHALLOW_LAUNCH_CUH

#include "../../assumptions.cuh"
#include "../../prefetch.cuh"
#include "../plan.h"
#include "layout.cuh"
#include "order.cuh"

namespace shallow {

struct Choice {
    Kernel function; // NULL if no variant fits
    bool plain, in_cluster;
    int rows, blocks, image_bytes;
    int runs_at_once; // on this GPU
};

template <int TILES, int GROUPS, bool PLAIN, bool IN_CLUSTER, int PASSES = 1, bool NARROW = false>
static Choice variant(int passes, int blocks = CLUSTER_BLOCKS) {
    using V = Variant<TILES, GROUPS, PLAIN, IN_CLUSTER, PASSES, NARROW>;
    return {kernel_of<V>(), PLAIN, IN_CLUSTER, passes * V::ROWS, blocks, V::STAGES * TILES * TILE_VECTORS * 16};
}

struct Launch {
    cudaLaunchAttribute together = {};
    cudaLaunchConfig_t config;

    Launch(Choice c, cudaStream_t stream) : config{dim3(c.blocks), dim3(32 * WARPS), 0, stream, &together, 1} {
        if (c.in_cluster) {
            together.id = cudaLaunchAttributeClusterDimension, together.val.clusterDim = {CLUSTER_BLOCKS, 1, 1};
            config.dynamicSmemBytes = c.image_bytes;
        } else {
            together.id = cudaLaunchAttributeCooperative, together.val.cooperative = 1;
        }
    }
};

// Clusters of 16 blocks are optional, so ask.
static Choice if_cluster_fits(Choice c) {
    Launch l(c, 0);
    if (cudaFuncSetAttribute(c.function, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)l.config.dynamicSmemBytes) ||
        cudaFuncSetAttribute(c.function, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) ||
        cudaOccupancyMaxActiveClusters(&c.runs_at_once, c.function, &l.config))
        cudaGetLastError(); // a refusal is an answer
    return c.runs_at_once ? c : Choice{};
}

// A step through L2, fitted on an H100 like the general kernel's plans. Every block needs every image, so each pass
// costs as much as the exchange.
static double estimated_cycles(int passes, int blocks) { return 2900 + 2500 * passes + 28 * blocks; }

// `rival` is the general kernel's plan.
static Choice choose(const Run *run, int most_blocks, const Plan &rival) {
    const Shape *shape = &run->model.shape;
    const Settings *settings = &run->options.settings;
    int batch = settings->batch, classes = classes_of(shape), blocks = ceil_div(shape->width[1], UNITS);
    int passes = ceil_div(batch, 32);
    if (shape->layers != 2 || shape->width[0] > PIXELS || passes > MAX_PASSES) return {};
    bool plain = is_plain_relu(run) && is_plain_sgd(run);
    // The kernel that calls the formulas is compiled for two optimizers, and takes the run's to be every step's.
    bool is_compiled_for = (settings->optimizer == SGD || settings->optimizer == MOMENTUM) &&
                           holds_for_every_step(run, [&](Hyperparams h) { return h.optimizer == settings->optimizer; });
    Choice c = {};
    if (HAS_ASYNC_STORES && gpu.arch >= 90 && gpu.arch < 120 && blocks <= CLUSTER_BLOCKS && passes <= 2) {
        if (plain && classes <= 16) {
            if (batch <= 16) c = variant<1, 1, true, true>(1);
            else if (passes == 1) c = variant<2, 1, true, true>(1);
            else c = variant<2, 1, true, true, 2>(2);
        } else if (plain && classes <= 64 && passes == 1) {
            c = variant<2, 4, true, true>(1);
        } else if (is_compiled_for && classes <= 16) {
            if (passes == 1) c = variant<2, 1, false, true>(1);
            else if (blocks <= CLUSTER_BLOCKS / 2) c = variant<2, 1, false, true, 2, true>(2);
            else c = variant<2, 1, false, true, 2>(2);
        }
        if (c.function) c = if_cluster_fits(c);
    }
    blocks = max_int(blocks, 32 * passes / HEAD_WARPS); // every image needs an owner
    if (c.function || !plain || classes > 16 || blocks > min_int(gpu.multiprocessors, MAX_BLOCKS)) return c;
    if (passes > 1 && rival.blocks && rival.cycles < estimated_cycles(passes, blocks)) return c;
    c = batch <= 16 ? variant<1, 1, true, false>(1, blocks) : variant<2, 1, true, false, MAX_PASSES>(passes, blocks);
    c.runs_at_once = max_int(1, most_blocks / blocks);
    return c;
}

// What stays the same from launch to launch.
static Arguments arguments_for(Trainer *t, Choice choice, unsigned long long *cycles) {
    const Network *net = &t->net;
    const Shape *shape = &net->shape;
    Arguments p = {net->params, net->moment1, shape->weight[0], shape->bias[0], shape->weight[1], shape->bias[1]};
    p.pixels = shape->width[0], p.hidden = shape->width[1], p.classes = shape->width[2], p.activation = net->activation;
    p.batch = t->run->options.settings.batch, p.smoothing = net->smoothing, p.cycles = cycles;
    p.passes = ceil_div(choice.rows, 32);
    p.messages = take<Messages>(&t->arena, choice.rows);
    return p;
}

static void launch(Choice choice, Arguments p, cudaStream_t stream) {
    Launch l(choice, stream);
    CUDA_CHECK(cudaLaunchKernelEx(&l.config, choice.function, p));
}

} // namespace shallow

#endif
