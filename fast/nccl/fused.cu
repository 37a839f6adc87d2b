// The data-parallel step from the kernels of fast/layers/. Op by op, a rank would be so much slower than one GPU with
// those kernels that a second GPU could never make up for it.
//
// One fusion has to go. `layers` updates a weight while its gradient is still in a register, but here that gradient is
// only a part of the sum. So it is stored and all-reduced, and the update is a pass of its own.

#include "../layers/step.cuh"
#include "all_reduce.cuh"

extern const Engine LAYERS_ENGINE;

// Sets `layers` up for batches of `share` images, and for no steps, so that it records no graph. Returns false if a
// swapped kernel needs the step op by op, for which t->net.ops is then ready.
bool start_fused(Trainer *t, int share) {
    Run *run = t->run;
    int batch = run->options.settings.batch, last_step = run->last_step;
    run->options.settings.batch = share, run->last_step = 0;
    LAYERS_ENGINE.start(t);
    run->options.settings.batch = batch, run->last_step = last_step;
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
    product(net->dbias[l], ones_of(s->x[l], K), s->dz[l], 1, N);
}

// Every tensor, and the matmuls' copies of the weights.
static void update_tensors(const Layers *s, const Network *net, const Hyperparams *h) {
    Products g = begin_products(s, WEIGHT_GRADIENT, h);
    auto add_tensor = [&](int first, int rows, int cols, Operand copy) {
        Product p = {as_fp32(net->gradients + first, cols), {}, rows, cols, 0, copy};
        point_at_state(p.weights, net, first), p.inputs = cols;
        add_product(s, &g, p);
    };
    for (int l = 0; l < net->shape.layers; l++) {
        add_tensor(net->shape.weight[l], net->shape.width[l + 1], net->shape.width[l], s->w[l]);
        add_tensor(net->shape.bias[l], 1, net->shape.width[l + 1], {});
    }
    launch_products(s, &g);
}

// A step on t->batch. Unless `follows_a_step`, the matmuls' copies of the parameters may be stale.
void fused_step(Trainer *t, bool follows_a_step) {
    Layers *s = &layers;
    const Network *net = &t->net;
    int B = t->batch.count, last = net->shape.layers - 1;
    if (!follows_a_step) copy_weights(s, net);
    s->x[0] = s->prefetcher.chunks[0].x; // borrowed: nothing is prefetched here
    convert(s->x[0], t->batch.x, B, net->shape.width[0], t->stream);

    for (int l = 0; l <= last; l++) forward_layer(s, net, l, B, t->hyperparams, false);
    loss_from_logits(s, net, &t->batch, t->batch_losses);
    for (int l = last; l >= 0; l--) {
        store_gradients(s, net, l, B);
        send_gradients(net, l, t->stream);
        if (l > 0) input_gradient(s, net, l, B);
    }
    finish_all_reduces(t->stream);
    update_tensors(s, net, t->hyperparams);
}
