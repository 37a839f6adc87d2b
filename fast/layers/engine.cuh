// The `layers` engine takes any network. It fuses the small ops into the matmuls, so that 784-256-10 is 4 kernels a
// step, and replays many steps as one CUDA graph.
#ifndef FAST_LAYERS_ENGINE_CUH
#define FAST_LAYERS_ENGINE_CUH

#include "../assumptions.cuh"
#include "../prefetch.cuh"
#include "loss.cuh"
#include "matmul_cublas.cuh"
#include "matmul_large.cuh"
#include "matmul_small.cuh"

// The matmuls' operands, beside the trainer's Network. With 32-bit operands they are the Network's own arrays.
struct Layers {
    Prefetcher prefetcher;
    cudaStream_t side; // for weight gradients
    cudaEvent_t order;
    cudaGraphExec_t graphs[2]; // of each chunk's steps
    float *losses[2];          // (steps,rows) for each chunk
    Ops ops;
    void *side_workspace;
    bool fused, large, relu; // `large`: some product is; `relu`: the cheaper epilogues will do
    Operand w[MAX_LAYERS], bias[MAX_LAYERS], x[MAX_LAYERS], dz[MAX_LAYERS], slopes[MAX_LAYERS];
};
static thread_local Layers layers;

// ---- One step ----

// From about here a product fills the GPU, and large tiles win.
static bool is_large(int M, int N, int K) { return (double)M * N * K >= 1 << 28; }

static const Version *choose_matmul(const Layers *s, Matmul p) {
    if (!s->large || !is_large(p.M, p.N, p.K))
        return p.layout == FORWARD ? s->ops.version[MATMUL] : s->ops.backward_matmul;
    // Going backward, fusing is worth more than cuBLAS's lead in the product itself.
    return find_version(MATMUL, p.layout != FORWARD && p.precision >= FP16 && gpu.has_wgmma ? "large" : "cublaslt");
}

// A product and its epilogue. A version that cannot do the epilogue leaves its sums in `scratch` (M,N).
static void multiply(const Layers *s, Layout layout, Epilogue e, float *scratch, Operand a, Operand b, int M, int N,
                     int K, cudaStream_t stream) {
    Matmul p = {scratch,
                a.at,
                b.at,
                M,
                N,
                K,
                a.ld,
                b.ld,
                N,
                layout,
                a.precision,
                &e,
                stream == s->side ? s->side_workspace : s->ops.workspace,
                stream};
    const Version *version = choose_matmul(s, p);
    bool by_cublas = version == find_version(MATMUL, "cublaslt");
    if ((version->flags & FUSED) || (by_cublas && e.kind == Epilogue::BIAS_RELU)) return run(version, p);
    if (e.kind == Epilogue::OPTIMIZE) { // with no columns, only the blocks that update the bias are left
        Matmul bias_only = p;
        bias_only.N = 0;
        matmul_fused(bias_only);
    }
    p.epilogue = NULL;
    run(version, p);
    finish(scratch, e, M, N, stream);
}

// Through the first `count` layers, with one kernel each.
static void forward_fused(Layers *s, const Network *net, int B, const Hyperparams *h, int count) {
    for (int l = 0; l < count; l++) {
        int K = net->shape.width[l], N = net->shape.width[l + 1];
        Epilogue e = {Epilogue::BIAS, as_fp32(net->z[l], N), as_fp32(net->bias[l], 0)};
        if (l + 1 < net->shape.layers) {
            e.kind = s->relu ? Epilogue::BIAS_RELU : Epilogue::BIAS_ACTIVATION;
            e.out = s->x[l + 1], e.bias_copy = s->bias[l];
            if (!s->relu) e.hyperparams = h, e.slopes = s->slopes[l], e.activation = net->activation, e.layer = l;
        }
        begin_op(&s->ops, "forward", l);
        multiply(s, FORWARD, e, net->z[l], s->x[l], s->w[l], B, N, K, s->ops.stream);
    }
}

// Turns the gradient at layer l's input into the one at the sums of the layer below.
static Epilogue through_activation(const Layers *s, int l) {
    return s->relu ? Epilogue{Epilogue::RELU_GRADIENT, s->dz[l - 1], s->x[l]}
                   : Epilogue{Epilogue::TIMES_SLOPE, s->dz[l - 1], s->slopes[l - 1]};
}

// Backward, a layer is two kernels. Its weights change only after the input gradient has read them, and nothing else
// waits for that change, so it runs on a second stream, beside the layers below.
static void backward_fused(Layers *s, const Network *net, int B, const Hyperparams *h, bool head_done) {
    const Shape *shape = &net->shape;
    auto state_at = [&](int i) {
        return State{net->params + i, net->moment1 ? net->moment1 + i : NULL, net->moment2 ? net->moment2 + i : NULL};
    };
    for (int l = shape->layers - 1; l >= 0; l--) {
        int K = shape->width[l], N = shape->width[l + 1];
        if (l > 0 && !(head_done && l + 1 == shape->layers)) {
            begin_op(&s->ops, "input gradient", l);
            multiply(s, INPUT_GRADIENT, through_activation(s, l), net->dx[l], s->dz[l], s->w[l], B, K, N,
                     s->ops.stream);
        }
        Epilogue e = {Epilogue::OPTIMIZE, s->ops.precision >= FP16 ? s->w[l] : Operand{}, as_fp32(net->w[l], K), h};
        e.weights = state_at(shape->weight[l]), e.biases = state_at(shape->bias[l]), e.bias_copy = s->bias[l];
        begin_op(&s->ops, "weight gradient and update", l);
        bool aside = l > 0 && !s->ops.filter;
        if (aside) order_streams(s->ops.stream, s->side, s->order);
        multiply(s, WEIGHT_GRADIENT, e, net->dw[l], s->dz[l], s->x[l], N, K, B, aside ? s->side : s->ops.stream);
    }
    if (!s->ops.filter) order_streams(s->side, s->ops.stream, s->order);
}

static void step_fused(Layers *s, const Network *net, const Batch *batch, float *losses, const Hyperparams *h) {
    int B = batch->count, last = net->shape.layers - 1, classes = classes_of(&net->shape);
    bool head = classes <= MAX_HEAD_CLASSES && !swaps[MATMUL] && !swaps[SOFTMAX] && !swaps[CROSSENTROPY];
    forward_fused(s, net, B, h, head ? last : last + 1);
    Crossentropy loss = {losses, net->dz[last], net->z[last], net->probs, batch->labels, net->smoothing, B, classes};
    if (head) {
        begin_op(&s->ops, "forward, loss and input gradient", last);
        launch_early(head_kernel, B, 32 * classes, 0, s->ops.stream, loss, s->x[last], through_activation(s, last),
                     s->dz[last], net->w[last], net->bias[last], net->shape.width[last]);
    } else {
        begin_op(&s->ops, "softmax and crossentropy");
        if (!(s->ops.version[CROSSENTROPY]->flags & FUSED))
            launch(s->ops, Softmax{net->probs, net->z[last], B, classes});
        launch(s->ops, loss);
        convert(s->dz[last], net->dz[last], B, classes, s->ops.stream);
    }
    backward_fused(s, net, B, h, head);
}

// ---- Many steps ----

// `s` and `net` are copies, since a step points them at its batch.
static void enqueue_steps(Layers s, Network net, int batch_size, int number, int steps) {
    const Chunk &chunk = s.prefetcher.chunks[number];
    for (int step = 0; step < steps; step++) {
        size_t first = (size_t)step * s.prefetcher.rows;
        s.x[0] = chunk.x;
        s.x[0].at = (char *)chunk.x.at + first * chunk.x.ld * operand_bytes(chunk.x.precision);
        Batch batch = {batch_size, (float *)s.x[0].at, chunk.labels + first};
        if (s.fused) step_fused(&s, &net, &batch, s.losses[number] + first, chunk.hyperparams + step);
        else train_step(&net, &batch, s.losses[number] + first, chunk.hyperparams + step);
    }
}

struct OperandRows {
    Operand x;
    int cols, pixels, rows;
    __device__ void store(int row, int pixel, Four<float> values) const { store4(x, row, pixel, values, cols - pixel); }
};

static void train_layers(Trainer *t, int first_step, int count) {
    Layers *s = &layers;
    const Network *net = &t->net;
    int batch = t->run->options.settings.batch;
    for (int l = 0; l < net->shape.layers && s->fused; l++) { // the fp32 weights are the true ones; matmuls read a copy
        convert(s->w[l], net->w[l], net->shape.width[l + 1], net->shape.width[l], t->stream);
        convert(s->bias[l], net->bias[l], 1, net->shape.width[l + 1], t->stream);
    }
    for_each_chunk<OperandRows>(&s->prefetcher, t, first_step, count, [&](int number, int done, int steps) {
        if (s->graphs[number] && steps == s->prefetcher.steps)
            CUDA_CHECK(cudaGraphLaunch(s->graphs[number], t->stream));
        else enqueue_steps(*s, *net, batch, number, steps);
        size_t bytes = batch * sizeof(float);
        CUDA_CHECK(cudaMemcpy2DAsync(t->losses + (size_t)done * batch, bytes, s->losses[number],
                                     s->prefetcher.rows * sizeof(float), bytes, steps, cudaMemcpyDeviceToDevice,
                                     t->stream));
    });
}

// Launching a kernel takes the host longer than the GPU takes to run it. A graph launches a whole chunk's worth at
// once. Nothing may be allocated while one is captured, so the kernels must have run before: choose_engine() sees to
// that.
static void capture_graphs(Trainer *t, bool wanted) {
    Layers *s = &layers;
    for (int number = 0; number < 2; number++) {
        if (s->graphs[number]) CUDA_CHECK(cudaGraphExecDestroy(s->graphs[number]));
        auto enqueue = [&] { enqueue_steps(*s, t->net, t->run->options.settings.batch, number, s->prefetcher.steps); };
        s->graphs[number] = wanted ? capture_graph(t->stream, enqueue) : NULL;
    }
}

static void take_operands(Layers *s, Trainer *t) {
    const Network *net = &t->net;
    Precision precision = s->ops.precision;
    auto operand = [&](float *values, int rows, int cols) {
        return precision >= FP16 ? take_operand(t, rows, cols, precision) : Operand{values, cols, precision};
    };
    for (int l = 0; l < net->shape.layers; l++) {
        int B = t->run->options.settings.batch, K = net->shape.width[l], N = net->shape.width[l + 1];
        s->w[l] = operand(net->w[l], N, K);
        s->bias[l] = operand(net->bias[l], 1, N);
        s->dz[l] = operand(net->dz[l], B, N);
        if (l > 0) s->x[l] = operand(net->x[l], B, K);
        if (!s->relu) s->slopes[l] = take_operand(t, B, N, precision);
    }
    s->ops.workspace = take<char>(&t->arena, s->large || t->run->options.kernels.count ? WORKSPACE_BYTES : 0);
    s->side_workspace = take<char>(&t->arena, s->large || swaps[MATMUL] ? WORKSPACE_BYTES : 0);
}

static void start_layers(Trainer *t) {
    Layers *s = &layers;
    Run *run = t->run;
    const Settings *settings = &run->options.settings;
    const Shape *shape = &t->net.shape;
    if (!s->side) s->side = create_stream(false), s->order = create_event(false);
    // The activation, the bias gradient and the update ride in epilogues. A swap of one needs the trainer's own step.
    s->fused = !swaps[RELU] && !swaps[REDUCE] && !swaps[UPDATE];
    s->relu = is_plain_relu(settings);
    s->large = false;
    for (int l = 0; l < shape->layers && !swaps[MATMUL]; l++)
        s->large |= is_large(settings->batch, shape->width[l], shape->width[l + 1]);
    s->ops = choose_ops(&run->options, default_version(MATMUL), t->stream);
    if (!swaps[SOFTMAX] && !swaps[CROSSENTROPY]) s->ops.version[CROSSENTROPY] = default_version(CROSSENTROPY);
    describe_ops(run, s->ops.precision);

    Ops own = s->ops; // for the trainer's own passes
    if (s->large) own.version[MATMUL] = own.backward_matmul = find_version(MATMUL, "cublaslt");
    t->net.ops = with_scratch(s->fused ? for_evaluation(own) : own, &t->arena, run, t->rows);
    if (s->fused) take_operands(s, t);

    // Batches start on 16 bytes. A graph of over 64 steps takes longer to build than it saves.
    start_prefetcher(&s->prefetcher, t, round_up(settings->batch, 4), shape->width[0],
                     s->fused ? s->ops.precision : FP32, 64);
    for (Chunk &chunk : s->prefetcher.chunks)
        if (!s->fused) chunk.x.ld = shape->width[0];
    for (float *&losses : s->losses) losses = take<float>(&t->arena, (size_t)s->prefetcher.steps * s->prefetcher.rows);
    capture_graphs(t, !run->options.check && run->last_step - run->progress.step >= s->prefetcher.steps);
}

static void profile_layers(Trainer *t) {
    time_each_op(t->stopwatch, t->stream, [&](OpFilter *filter) {
        Layers s = layers;
        Network net = t->net;
        s.ops.filter = net.ops.filter = filter;
        enqueue_steps(s, net, t->run->options.settings.batch, 0, 1);
    });
}

static const Engine LAYERS_ENGINE = {"layers", why_not_plain, start_layers, train_layers, NULL, profile_layers};

#endif
