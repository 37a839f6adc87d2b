// The `layers` engine takes any network. It fuses the small ops into the matmuls, so that 784-256-10 is 3 kernels a
// step, and replays many steps as one CUDA graph.
#include "../assumptions.cuh"
#include "head.cuh"
#include "step.cuh"

#include <algorithm>
#include <utility>

// ---- One step ----

// The weights change only after the input gradients have read them, and then all in one launch. It follows the second
// layer's input gradient, which makes only the first layer's dz and reads only the second's weights. So the other
// layers need not wait for it, and fill the SMs that it leaves idle.
static void update_layers(Layers *s, const Network *net, int B, const Hyperparams *h, bool overlaps) {
    Products g = begin_products(s, WEIGHT_GRADIENT, h), epilogues = g;
    begin_op(&s->ops, "weight gradients and updates");
    for (int l = net->shape.layers - 1; l >= 0; l--) {
        int K = net->shape.width[l], N = net->shape.width[l + 1];
        Product p = {s->dz[l], s->x[l], N, K, B, s->w[l]};
        point_at_state(p.weights, net, net->shape.weight[l]), p.inputs = K;
        p.waits = !overlaps || l == 0 ? BEFORE_LOADING : l == 1 ? BEFORE_STORING : NEVER;
        Product biases = {s->dz[l], ones_of(s->x[l], K), N, 1, B};
        bool apart = multiply_elsewhere(s, WEIGHT_GRADIENT, &p, net->dw[l]);
        point_at_state(apart ? biases.biases : p.biases, net, net->shape.bias[l]);
        if (apart) add_product(s, &g, biases);
        else p.N = ones_column(K) + 1;
        add_product(s, apart ? &epilogues : &g, p);
        if (apart && uses_cublas(s)) launch_products(s, &epilogues); // before cuBLAS needs that room again
    }
    if (epilogues.count) launch_products(s, &epilogues);
    launch_products(s, &g);
}

static void step_fused(Layers *s, const Network *net, const Batch *batch, float *losses, const Hyperparams *h) {
    int B = batch->count, last = net->shape.layers - 1, classes = classes_of(&net->shape), parts = 0;
    for (int l = 0; l <= last - s->head; l++) parts = forward_layer(s, net, l, B, h, s->head && l == last - 1);
    if (s->head) {
        begin_op(&s->ops, "loss and input gradient", last);
        launch_head({losses, NULL, NULL, NULL, batch->labels, net->smoothing, B, classes, s->ops.stream},
                    {s->logit_parts, parts, net->bias[last], s->w[last], s->dz[last], s->slopes[last - 1],
                     s->dz[last - 1], net->shape.width[last], s->relu});
    } else {
        loss_from_logits(s, net, batch, losses);
    }
    bool overlaps = s->head && net->shape.layers > 2 && net->shape.layers <= MAX_PRODUCTS && !uses_cublas(s);
    for (int l = last - s->head; l > 0; l--) input_gradient(s, net, l, B, overlaps && l == 1);
    update_layers(s, net, B, h, overlaps);
}

// ---- Many steps ----

// In a chunk. A longer one takes more time to capture, and its images push the weights out of L2.
const int MOST_STEPS = 32;
static thread_local cudaGraphExec_t graphs[2][MOST_STEPS + 1]; // by a chunk's number and its steps

// `s` and `net` are copies, since a step points them at its batch.
static void enqueue_steps(Layers s, Network net, int batch_size, int number, int steps) {
    const Chunk &chunk = s.prefetcher.chunks[number];
    for (int step = 0; step < steps; step++) {
        size_t first = (size_t)step * s.prefetcher.rows;
        s.x[0] = chunk.x;
        s.x[0].at = (char *)chunk.x.at + first * chunk.x.ld * operand_bytes(chunk.x.precision);
        Batch batch = {batch_size, (float *)s.x[0].at, chunk.labels + first};
        if (s.fused) step_fused(&s, &net, &batch, s.losses[number] + first, chunk.hyperparams + step);
        else own_step(&net, &batch, s.losses[number] + first, chunk.hyperparams + step);
    }
}

// It leaves the column of ones alone.
struct OperandRows {
    Operand x;
    int cols, pixels, rows;
    OperandRows(Operand x, int, int pixels, int rows) : x(x), cols(ones_column(pixels)), pixels(pixels), rows(rows) {}
    __device__ void store(int row, int pixel, Four<float> values) const { store4(x, row, pixel, values, cols - pixel); }
};

static void train_layers(Trainer *t, int first_step, int count) {
    Layers *s = &layers;
    const Network *net = &t->net;
    int batch = t->run->options.settings.batch;
    auto prepare = [&] {
        if (s->fused) copy_weights(s, net);
    };
    for_each_chunk<OperandRows>(&s->prefetcher, t, first_step, count, prepare, [&](int number, int done, int steps) {
        if (graphs[number][steps]) CUDA_CHECK(cudaGraphLaunch(graphs[number][steps], t->stream));
        else enqueue_steps(*s, *net, batch, number, steps);
        size_t bytes = batch * sizeof(float);
        CUDA_CHECK(cudaMemcpy2DAsync(t->losses + (size_t)done * batch, bytes, s->losses[number],
                                     s->prefetcher.rows * sizeof(float), bytes, steps, cudaMemcpyDeviceToDevice,
                                     t->stream));
    });
}

// Launching a kernel takes the host longer than the GPU takes to run it. A graph launches a whole chunk's worth at
// once, so there is one for each length that an epoch's chunks have. Nothing may be allocated while one is captured, so
// the kernels must have run before: choose_engine() sees to that.
static void capture_graphs(Trainer *t, bool wanted) {
    const Run *run = t->run;
    for (auto &of_chunk : graphs)
        for (cudaGraphExec_t &graph : of_chunk)
            if (graph) CUDA_CHECK(cudaGraphExecDestroy(std::exchange(graph, nullptr)));
    for (int done = 0, number = 0, steps; wanted && done < run->epoch_steps; done += steps, number = 1 - number) {
        steps = chunk_length(&layers.prefetcher, run, done, run->epoch_steps - done);
        auto enqueue = [&] { enqueue_steps(layers, t->net, run->options.settings.batch, number, steps); };
        if (!graphs[number][steps]) graphs[number][steps] = capture_graph(t->stream, enqueue);
    }
}

__global__ static void fill_ones_kernel(Operand ones, int rows) {
    if (thread_number() < rows) store4(ones, thread_number(), 0, {{1}}, 1);
}

// Rows start on a line of the cache, and have room for the column of ones.
static int padded(int cols) { return round_up(ones_column(cols) + 1, 64); }

static void take_operands(Layers *s, Trainer *t) {
    const Shape *shape = &t->net.shape;
    int B = t->run->options.settings.batch, classes = classes_of(shape);
    auto operand = [&](int rows, int cols) { return take_operand(t, rows, padded(cols), s->ops.precision); };
    auto fill_ones = [&](Operand x, int rows, int cols) {
        fill_ones_kernel<<<ceil_div(rows, BLOCK), BLOCK, 0, t->stream>>>(ones_of(x, cols), rows);
    };
    for (Chunk &chunk : s->prefetcher.chunks)
        fill_ones(chunk.x, s->prefetcher.steps * s->prefetcher.rows, shape->width[0]);
    size_t most_sums = 0;
    for (int l = 0; l < shape->layers; l++) {
        int K = shape->width[l], N = shape->width[l + 1];
        most_sums = std::max(most_sums, (size_t)padded(N) * max_int(B, padded(K)));
        s->w[l] = operand(round_up(N, 16), K), s->dz[l] = operand(B, N);
        if (l == 0) continue;
        fill_ones(s->x[l] = operand(B, K), B, K);
        s->slopes[l - 1] = s->relu ? s->x[l] : operand(B, K);
    }
    size_t parts = s->head ? ceil_div(shape->width[shape->layers - 1], 16) : 0;
    s->logit_parts = take<float>(&t->arena, parts * round_up(B, 16) * round_up(classes, 16));
    s->cublas_sums = take<float>(&t->arena, uses_cublas(s) ? most_sums : 0);
    s->split_sums = take<float>(&t->arena, MAX_SPLIT_SUMS);
    s->arrivals = take<unsigned>(&t->arena, MAX_SPLIT_TILES);
    s->ops.workspace = take<char>(&t->arena, s->large || t->run->options.kernels.count ? WORKSPACE_BYTES : 0);
}

static void start_layers(Trainer *t) {
    Layers *s = &layers;
    Run *run = t->run;
    const Settings *settings = &run->options.settings;
    const Shape *shape = &t->net.shape;
    // The activation, the bias gradient and the update ride in epilogues. A swap of one needs the trainer's own step.
    s->fused = !swaps[RELU] && !swaps[REDUCE] && !swaps[UPDATE];
    s->head = classes_of(shape) <= MAX_HEAD_CLASSES && !swaps[MATMUL] && !swaps[SOFTMAX] && !swaps[CROSSENTROPY];
    s->relu = is_plain_relu(run);
    s->large = !swaps[MATMUL] && has_large_product(shape, settings->batch);
    s->ops = choose_ops(&run->options, default_version(MATMUL), t->stream);
    if (!swaps[SOFTMAX] && !swaps[CROSSENTROPY]) s->ops.version[CROSSENTROPY] = default_version(CROSSENTROPY);
    describe_ops(run, s->ops.precision);

    Ops own = s->ops; // for the trainer's own passes
    if (s->large) own.version[MATMUL] = own.backward_matmul = find_version(MATMUL, "cublaslt");
    t->net.ops = with_scratch(s->fused ? for_evaluation(own) : own, &t->arena, run, t->rows);

    // Batches start on 16 bytes.
    start_prefetcher(&s->prefetcher, t, round_up(settings->batch, 4), padded(shape->width[0]),
                     s->fused ? s->ops.precision : FP32, MOST_STEPS);
    for (Chunk &chunk : s->prefetcher.chunks)
        if (!s->fused) chunk.x.ld = shape->width[0];
    if (s->fused) take_operands(s, t);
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

static const char *why_not_layers(const Run *) { return NULL; } // it takes anything

extern const Engine LAYERS_ENGINE = {"layers", NULL, why_not_layers, start_layers, train_layers, NULL, profile_layers};
