// The `resident` engine: a whole chunk of steps in one kernel. docs/performance.md has a diagram.
//
// A block owns 16 hidden units: their weights in both layers stay in its registers. It can compute those units, and
// later their gradients, without any other block. Only the logits need all the units. So each step has one exchange:
// every block sends its partial sums of an image's logits to that image's owner, which adds them up, does the softmax,
// and sends the gradient back to all. The warps of a block have three jobs:
//
//   7 first-layer warps  hold 112 pixels' weights each, in the tensor cores' sums; the SGD update is itself a product
//   1 second-layer warp  holds the second layer and the biases, and fetches images
//   4 head warps         take 8 images each from hidden sums to logits, and back; each may also own an image
//
// All matrices are in the tensor cores' layout (mlpc/ptx.cuh): lane 4g + q holds row g, columns 2q and 2q + 1.
#ifndef FAST_RESIDENT_ENGINE_CUH
#define FAST_RESIDENT_ENGINE_CUH

#include "../prefetch.cuh"
#include "first_layer.cuh"
#include "head.cuh"
#include "second_layer.cuh"

template <bool CLUSTER, int TILES, bool PROFILE>
__global__ static void __launch_bounds__(32 * RESIDENT_WARPS, 1) resident_kernel(Resident p) {
    __shared__ Shared s;
    if (CLUSTER) {
        if (threadIdx.x < 2) mbarrier_init(&s.partials_ready[threadIdx.x], 1);
        if (threadIdx.x < HEAD_WARPS) mbarrier_init(&s.gradients_ready[threadIdx.x], 1);
        if (threadIdx.x < IMAGE_STAGES) mbarrier_init(&s.images_ready[threadIdx.x], 1);
        sync_cluster(); // no block writes to another before that one is ready
    }
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); // tells the compiler that a warp does not split here
    if (warp < FIRST_WARPS) first_layer<CLUSTER, TILES>(s, p);
    else if (warp == FIRST_WARPS) second_layer<CLUSTER, TILES>(s, p);
    else head<CLUSTER, TILES, PROFILE>(s, p, warp - FIRST_WARPS - 1);
    if (CLUSTER) sync_cluster(); // nor leaves while its copies to the others may be under way
}

// How `resident` would run a network, or why it cannot.
struct Residency {
    const char *obstacle;
    bool cluster = false;
    int rows = 0, blocks = 0, at_once = 0; // the batch as padded; how many such runs fit on the GPU together
};

// Blocks that wait for each other must all be running. A cluster guarantees that, and so does a cooperative launch.

struct ResidentLaunch {
    void (*kernel)(Resident);
    cudaLaunchAttribute together;
    cudaLaunchConfig_t config;
};

template <bool PROFILE>
static void describe_launch(ResidentLaunch *l, Residency r, cudaStream_t stream) {
    bool one_tile = r.rows == 16;
    *l = {};
    l->config = {dim3(r.blocks), dim3(32 * RESIDENT_WARPS), 0, stream, &l->together, 1};
    if (r.cluster) {
        l->kernel = one_tile ? resident_kernel<true, 1, PROFILE> : resident_kernel<true, 2, PROFILE>;
        l->together.id = cudaLaunchAttributeClusterDimension;
        l->together.val.clusterDim = {CLUSTER_BLOCKS, 1, 1};
        l->config.dynamicSmemBytes = (size_t)IMAGE_STAGES * r.rows * RESIDENT_PIXELS * sizeof(__half);
    } else {
        l->kernel = one_tile ? resident_kernel<false, 1, PROFILE> : resident_kernel<false, 2, PROFILE>;
        l->together.id = cudaLaunchAttributeCooperative;
        l->together.val.cooperative = 1;
    }
}

// How many 16-block clusters this GPU runs at once. That size is optional, so ask.
static int count_clusters(Residency r, bool profile) {
    ResidentLaunch l;
    int clusters = 0;
    (profile ? describe_launch<true> : describe_launch<false>)(&l, r, 0);
    if (gpu.arch < 90 || gpu.arch >= 120) return 0;
    if (l.config.dynamicSmemBytes + sizeof(Shared) > (size_t)gpu.shared_bytes) return 0;
    if (cudaFuncSetAttribute(l.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)l.config.dynamicSmemBytes) ||
        cudaFuncSetAttribute(l.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) ||
        cudaOccupancyMaxActiveClusters(&clusters, l.kernel, &l.config))
        cudaGetLastError(); // a refusal is an answer
    return clusters;
}

// Whether the trainer's update is plain SGD, which the kernel has built in.
static bool is_plain_sgd(const Settings *settings) {
    Hyperparams h = hyperparams_for_step(settings, 0, 1);
    for (int i = -200; i <= 200 && h.optimizer == SGD; i++) {
        float gradient = (i % 2 ? -1 : 1) * exp2f((float)i / 10), param = (float)(i % 7) * gradient, moments[2] = {};
        float got = updated(param, 0.5f, direction(h, gradient, param, moments, moments + 1, 0));
        if (!(fabsf(got - (param - 0.5f * gradient * h.per_image)) <=
              2e-7f * (fabsf(got) + fabsf(gradient * h.per_image))))
            return false;
    }
    return h.optimizer == SGD;
}

static Residency plan_residency(const Run *run) {
    const Shape *shape = &run->model.shape;
    const Options *options = &run->options;
    const Settings *settings = &options->settings;
    if (options->kernels.count) return {"--kernel swaps ops, and resident has none"};
    if (options->precision != UNSET && options->precision != FP16) return {"resident works in fp16"};
    if (shape->layers != 2) return {"resident trains one hidden layer"};
    if (!is_plain_sgd(settings)) return {"resident does plain SGD, without weight decay"};
    if (settings->dropout > 0 || !is_relu(activation, activation_slope, settings->activation))
        return {"resident does ReLU, without dropout"};
    if (shape->width[0] > RESIDENT_PIXELS || classes_of(shape) > 16)
        return {"resident takes up to 784 pixels and 16 classes"};
    if (shape->width[1] > MAX_BLOCKS * UNITS) return {"resident takes up to 1024 hidden units"};
    if (settings->batch > 32 * MAX_GROUPS) return {"resident takes batches of up to 128"};
    Residency r = {NULL, true, settings->batch <= 16 ? 16 : round_up(settings->batch, 32), CLUSTER_BLOCKS, 0};
    if (shape->width[1] <= CLUSTER_BLOCKS * UNITS && r.rows <= 32) r.at_once = count_clusters(r, options->profile);
    if (r.at_once) return r;
    r.cluster = false;
    r.blocks = max_int(ceil_div(shape->width[1], UNITS), r.rows / HEAD_WARPS); // every image needs an owner
    r.at_once = gpu_attribute(&gpu, cudaDevAttrCooperativeLaunch) ? gpu.multiprocessors / r.blocks : 0;
    if (!r.at_once)
        r.obstacle = "resident needs an SM for every 16 hidden units and every 4 images, and this GPU has too few";
    return r;
}

static thread_local struct {
    Residency plan;
    Prefetcher prefetcher;
    ExchangeSlot *slots;
    long long *cycles;
} resident;

// Images in the order that the first layer loads them: see find_images().
struct FragmentOrder {
    Operand x;
    int cols;
    __device__ void store(int row, int pixel, Four<float> v) const {
        uint32_t *words = (uint32_t *)x.at + (size_t)(row / 16) * 8 * cols +
                          (pixel / 16 * 32 + row % 8 * 4 + pixel / 4 % 4) * 4 + row / 8 % 2;
        words[0] = pack(v.at[0], v.at[1]);
        words[2] = pack(v.at[2], v.at[3]);
    }
};

static void start_resident(Trainer *t) {
    Residency plan = resident.plan = plan_residency(t->run);
    NOTE(t->run, "%d blocks that exchange logits %s", plan.blocks, plan.cluster ? "in a cluster" : "through L2");
    describe_ops(t->run, FP16);
    t->net.ops = for_evaluation(choose_ops(&t->run->options, default_version(MATMUL), t->stream));
    resident.slots = take<ExchangeSlot>(&t->arena, plan.rows);
    resident.cycles = take<long long>(&t->arena, COUNT_OF(PHASES));
    start_prefetcher(&resident.prefetcher, t, plan.rows, RESIDENT_PIXELS, FP16, INT_MAX);
}

static void train_resident(Trainer *t, int first_step, int count) {
    const Network *net = &t->net;
    const Options *options = &t->run->options;
    if (!resident.plan.cluster) // every fragment in L2 must look like the previous step's
        CUDA_CHECK(cudaMemsetAsync(resident.slots, (first_step + 1) % 2, resident.plan.rows * sizeof(ExchangeSlot),
                                   t->stream));
    if (options->profile)
        CUDA_CHECK(cudaMemsetAsync(resident.cycles, 0, COUNT_OF(PHASES) * sizeof(long long), t->stream));
    for_each_chunk<FragmentOrder>(&resident.prefetcher, t, first_step, count, [&](int number, int done, int steps) {
        const Chunk &chunk = resident.prefetcher.chunks[number];
        Resident p;
        p.w1 = net->w[0], p.b1 = net->bias[0], p.w2 = net->w[1], p.b2 = net->bias[1];
        p.pixels = net->shape.width[0], p.hidden = net->shape.width[1], p.classes = net->shape.width[2];
        p.images = (const uint4 *)chunk.x.at, p.labels = chunk.labels, p.hyperparams = chunk.hyperparams;
        p.first_step = first_step + done, p.steps = steps, p.batch = options->settings.batch,
        p.groups = ceil_div(resident.plan.rows, 32);
        p.losses = t->losses + (size_t)done * p.batch, p.smoothing = net->smoothing, p.slots = resident.slots,
        p.cycles = resident.cycles;
        ResidentLaunch l;
        (options->profile ? describe_launch<true> : describe_launch<false>)(&l, resident.plan, t->stream);
        CUDA_CHECK(cudaLaunchKernelEx(&l.config, l.kernel, p));
    });
}

static const Engine RESIDENT_ENGINE = {
    "resident",
    [](const Run *run) { return plan_residency(run).obstacle; },
    start_resident,
    train_resident,
    [](const Run *run) { return plan_residency(run).at_once; },
    [](Trainer *t) { print_phases(PHASES, resident.cycles, t->run->epoch_steps, t->stream); }};

#endif
