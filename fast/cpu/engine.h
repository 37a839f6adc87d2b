// The CPU's fast engine: the trainer's own forward and backward passes with blocked matmuls, and an update that keeps
// each weight in one core's cache. train_mlp_cpu.c includes this after its plain engine.
#ifndef FAST_CPU_ENGINE_H
#define FAST_CPU_ENGINE_H

#include "matmul.h"

// The optimizer's step for parameters begin to end - 1, given their gradients.
static void optimize_range(Network *net, Hyperparams h, const float *gradients, int begin, int end) {
    enum { PIECE = 512 }; // small enough to stay in the first-level cache between the two loops
    float directions[PIECE];
    for (int i = begin; i < end; i += PIECE, gradients += PIECE) {
        int count = min_int(PIECE, end - i);
        float *moment1 = net->moment1 ? net->moment1 + i : NULL, *moment2 = net->moment2 ? net->moment2 + i : NULL;
        Hyperparams sgd = h; // spelled out, so that the compiler drops the other optimizers from the usual case
        sgd.optimizer = SGD;
        if (h.optimizer == SGD) find_directions(directions, NULL, NULL, gradients, net->params + i, sgd, count);
        else find_directions(directions, moment1, moment2, gradients, net->params + i, h, count);
        update(net->params + i, directions, h.rate, count);
    }
}

// A small batch stays in the cache, and then a unit's weight gradient is best worked out just before its update.
// Storing all the gradients first would push the weights out.
static bool fuses_update(const Run *run) { return run->options.settings.batch <= ROWS_IN_CACHE; }
static void leave_for_update(float *dw, const float *dz, const float *x, int B, int K, int N) {
    (void)dw, (void)dz, (void)x, (void)B, (void)K, (void)N;
}

// A thread takes its share of each layer's units, as it does in the matmuls.
static void optimize_by_units(Trainer *t, Hyperparams h) {
    Network *net = &t->net;
    const Shape *shape = &net->shape;
    int shares = THREADS_FOR(shape->size);
    bool fused = fuses_update(t->run), keeps_gradients = !fused || t->run->options.check;
    PARALLEL_FOR(shape->size)
    for (int share = 0; share < shares; share++)
        for (int l = 0; l < shape->layers; l++) {
            int K = shape->width[l], N = shape->width[l + 1], from = N * share / shares, to = N * (share + 1) / shares;
            for (int n = from; n < to; n++) {
                float *dw = net->dw[l] + (size_t)(keeps_gradients ? n : from) * K;
                if (fused) add_rows(dw, true, net->dz[l] + n, N, l ? net->x[l] : t->batch.x, t->batch.count, K);
                optimize_range(net, h, dw, shape->weight[l] + n * K, shape->weight[l] + (n + 1) * K);
            }
            optimize_range(net, h, net->dbias[l] + from, shape->bias[l] + from, shape->bias[l] + to);
        }
}

static void start_blocked(Trainer *t) {
    t->net.matmul_forward = blocked_forward;
    t->net.matmul_input_gradient = blocked_input_gradient;
    t->net.matmul_weight_gradient = fuses_update(t->run) ? leave_for_update : blocked_weight_gradient;
    NOTE(t->run, "%s", "blocked matmuls");
}

// The trainer's passes, with ReLU spelled out: then the compiler drops the other activations, and vectorises its loops.
__attribute__((flatten)) static void passes_with_relu(Network net, const Batch *batch, float *losses,
                                                      const Hyperparams *h) {
    net.activation = ACT_RELU;
    forward(&net, batch, losses, h);
    backward(&net, batch, h);
}

static void train_blocked(Trainer *t, int first_step, int count) {
    const Settings *settings = &t->run->options.settings;
    for (int i = 0; i < count; i++) {
        Hyperparams h = hyperparams_for_step(settings, first_step + i, t->run->total_steps);
        load_training_batch(&t->batch, t->run, first_step + i);
        float *losses = t->losses + (size_t)i * settings->batch;
        if (t->net.activation == ACT_RELU) passes_with_relu(t->net, &t->batch, losses, &h);
        else forward(&t->net, &t->batch, losses, &h), backward(&t->net, &t->batch, &h);
        optimize_by_units(t, h);
    }
}

static const Engine BLOCKED_ENGINE = {"cpu", why_not_plain, start_blocked, train_blocked, NULL, NULL};

#define FAST_ENGINES &BLOCKED_ENGINE

#endif
