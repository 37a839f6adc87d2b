// The data-parallel step from the kernels of fast/layers/. Op by op, a rank would be so much slower than one GPU with
// those kernels that a second GPU could never make up for it.
//
// One fusion has to go. `layers` updates a weight while its gradient is still in a register, but here that gradient is
// only a part of the sum. So it is stored and all-reduced, and the update is a pass of its own.
#ifndef FAST_NCCL_FUSED_CUH
#define FAST_NCCL_FUSED_CUH

#include "../layers/engine.cuh"
#include "all_reduce.cuh"

static Operand column_of_ones; // (share,1)

__global__ static void fill_with_ones_kernel(Operand column, int rows) {
    if (thread_number() < rows) store4(column, thread_number(), 0, {{1}}, 1);
}

// Sets `layers` up for batches of `share` images, and for no steps, so that it records no graph. Returns false if a
// swapped kernel needs the step op by op, for which t->net.ops is then ready.
static bool start_fused(Trainer *t, int share) {
    Run *run = t->run;
    int batch = run->options.settings.batch, last_step = run->last_step;
    run->options.settings.batch = share, run->last_step = 0;
    start_layers(t);
    run->options.settings.batch = batch, run->last_step = last_step;
    column_of_ones = take_operand(t, share, 1, layers.ops.precision);
    fill_with_ones_kernel<<<ceil_div(share, BLOCK), BLOCK, 0, t->stream>>>(column_of_ones, share);
    return layers.fused;
}

// dw (N,K) = dz^T x. A bias is a weight whose input is always 1, so dbias (1,N) = ones^T dz.
static void store_gradients(const Layers *s, const Network *net, int l, int B) {
    int K = net->shape.width[l], N = net->shape.width[l + 1];
    const Version *matmul = s->large ? find_version(MATMUL, "cublaslt") : s->ops.backward_matmul;
    auto product = [&](float *c, Operand a, Operand b, int rows, int cols) {
        run(matmul, Matmul{c, a.at, b.at, rows, cols, B, a.ld, b.ld, cols, WEIGHT_GRADIENT, a.precision, NULL,
                           s->ops.workspace, s->ops.stream});
    };
    product(net->dw[l], s->dz[l], s->x[l], N, K);
    product(net->dbias[l], column_of_ones, s->dz[l], 1, N);
}

// Updates the tensor (rows,cols) that starts at parameter `first`, and its copy for the matmuls if that is 16-bit.
static void update_tensor(const Trainer *t, int first, int rows, int cols, Operand copy) {
    const Network *net = &t->net;
    Epilogue e = {Epilogue::OPTIMIZE, copy.precision >= FP16 ? copy : Operand{}, as_fp32(net->params + first, cols),
                  t->hyperparams};
    e.weights = {net->params + first, net->moment1 ? net->moment1 + first : NULL,
                 net->moment2 ? net->moment2 + first : NULL};
    finish(net->gradients + first, e, rows, cols, t->stream);
}

// A step on t->batch. Unless `follows_a_step`, the matmuls' copies of the parameters may be stale.
static void fused_step(Trainer *t, bool follows_a_step) {
    Layers *s = &layers;
    const Network *net = &t->net;
    const Shape *shape = &net->shape;
    int B = t->batch.count, last = shape->layers - 1, classes = classes_of(shape);
    for (int l = 0; l <= last && !follows_a_step; l++) {
        convert(s->w[l], net->w[l], shape->width[l + 1], shape->width[l], t->stream);
        convert(s->bias[l], net->bias[l], 1, shape->width[l + 1], t->stream);
    }
    s->x[0] = s->prefetcher.chunks[0].x; // borrowed: nothing is prefetched here
    convert(s->x[0], t->batch.x, B, shape->width[0], t->stream);

    forward_fused(s, net, B, t->hyperparams, shape->layers);
    if (!(s->ops.version[CROSSENTROPY]->flags & FUSED)) launch(s->ops, Softmax{net->probs, net->z[last], B, classes});
    launch(s->ops, Crossentropy{t->batch_losses, net->dz[last], net->z[last], net->probs, t->batch.labels,
                                net->smoothing, B, classes});
    convert(s->dz[last], net->dz[last], B, classes, t->stream);
    for (int l = last; l >= 0; l--) {
        store_gradients(s, net, l, B);
        send_gradients(net, l, t->stream);
        if (l > 0)
            multiply(s, INPUT_GRADIENT, through_activation(s, l), net->dx[l], s->dz[l], s->w[l], B, shape->width[l],
                     shape->width[l + 1], t->stream);
    }
    finish_all_reduces(t->stream);
    for (int l = 0; l <= last; l++) {
        update_tensor(t, shape->weight[l], shape->width[l + 1], shape->width[l], s->w[l]);
        update_tensor(t, shape->bias[l], 1, shape->width[l + 1], s->bias[l]);
    }
}

#endif
