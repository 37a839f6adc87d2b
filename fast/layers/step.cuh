// The parts of a fused step, which the `layers` and `nccl` engines share.
#ifndef FAST_LAYERS_STEP_CUH
#define FAST_LAYERS_STEP_CUH

#include "../large.h"
#include "../prefetch.cuh"
#include "tiling.cuh"

// The matmuls' operands, beside the trainer's Network.
struct Layers {
    Prefetcher prefetcher;
    float *losses[2]; // (steps,rows) for each chunk
    Ops ops;
    bool fused, head, large, relu; // `large`: some product is
    Operand w[MAX_LAYERS], x[MAX_LAYERS], dz[MAX_LAYERS], slopes[MAX_LAYERS];
    float *logit_parts, *split_sums; // these three are as in Products
    unsigned *arrivals;
    float *cublas_sums; // of one product at a time
};
inline thread_local Layers layers;

__global__ static void convert_kernel(Operand to, const float *from, int rows, int cols) {
    wait_for_previous_kernel();
    int fours = ceil_div(cols, 4), m = thread_number() / fours, n = thread_number() % fours * 4;
    if (m < rows) store4(to, m, n, load4(from + (size_t)m * cols + n, cols - n), cols - n);
}

static void convert(Operand to, const float *from, int rows, int cols, cudaStream_t stream) {
    launch_early(convert_kernel, ceil_div(rows * ceil_div(cols, 4), BLOCK), BLOCK, 0, stream, to, from, rows, cols);
}

// The fp32 weights are the true ones; the matmuls read a copy.
static void copy_weights(const Layers *s, const Network *net) {
    for (int l = 0; l < net->shape.layers; l++)
        convert(s->w[l], net->w[l], net->shape.width[l + 1], net->shape.width[l], s->ops.stream);
}

static Operand ones_of(Operand x, int inputs) {
    return {(char *)x.at + ones_column(inputs) * operand_bytes(x.precision), x.ld, x.precision};
}

static void point_at_state(float *(&state)[3], const Network *net, int first) {
    float *const all[] = {net->params, net->moment1, net->moment2};
    for (int i = 0; i < 3; i++) state[i] = all[i] ? all[i] + first : NULL;
}

// ---- Launching products ----

static Products begin_products(const Layers *s, Layout layout, const Hyperparams *h) {
    Products g = {layout, s->ops.precision};
    g.hyperparams = h, g.relu = s->relu, g.split_sums = s->split_sums, g.arrivals = s->arrivals;
    return g;
}

static bool uses_wgmma(const Layers *s) { return gpu.has_wgmma && s->ops.precision >= FP16; }
static bool uses_cublas(const Layers *s) { return s->large && !uses_wgmma(s); }

static void launch_products(const Layers *s, Products *g) {
    if (g->at[0].K == 0) {
        launch_epilogue(g, s->ops.stream);
    } else {
        int kernels = uses_wgmma(s) ? SMALL | LARGE : SMALL;
        if (uses_wgmma(s) && swaps[MATMUL]) kernels = swaps[MATMUL] == find_version(MATMUL, "large") ? LARGE : SMALL;
        choose_tiling(g, kernels);
        (g->tiling.wgmma ? launch_large : launch_small)(*g, s->ops.stream);
    }
    g->count = 0;
}

static void add_product(const Layers *s, Products *g, const Product &p) {
    if (g->count == MAX_PRODUCTS) launch_products(s, g);
    g->at[g->count++] = p;
}

// A swapped matmul has no epilogue, and nor has cuBLAS, which wins on large products unless ours has wgmma. If one of
// them is to make these sums, only the epilogue remains of p. A swapped one leaves them in `scratch` (M,N).
static bool multiply_elsewhere(const Layers *s, Layout layout, Product *p, float *scratch) {
    const Version *version = layout == FORWARD ? s->ops.version[MATMUL] : s->ops.backward_matmul;
    int M = p->M, N = p->N, K = p->K;
    if (uses_cublas(s) && is_large(M, N, K)) {
        // Its quick kernels need rows of whole 16 bytes, so the widths take in some padding, whose weights are 0.
        version = find_version(MATMUL, "cublaslt"), scratch = s->cublas_sums, N = round_up(N, 8);
        if (layout == WEIGHT_GRADIENT) M = round_up(M, 8);
        else K = round_up(K, 8);
    }
    if ((version->flags & FUSED) && (version->flags & IS_DEFAULT)) return false;
    run(version, Matmul{scratch, p->a.at, p->b.at, M, N, K, p->a.ld, p->b.ld, N, layout, s->ops.precision, NULL,
                        s->ops.workspace, s->ops.stream});
    p->a = as_fp32(scratch, N), p->K = 0;
    return true;
}

// ---- The layers ----

// `to_logits` goes on through the next layer, the last. Returns how many parts the logits are then in.
static int forward_layer(Layers *s, const Network *net, int l, int B, const Hyperparams *h, bool to_logits) {
    int K = net->shape.width[l], N = net->shape.width[l + 1];
    Products g = begin_products(s, FORWARD, h);
    Product p = {s->x[l], s->w[l], B, N, K};
    p.bias = net->bias[l], g.activation = net->activation, g.layer = l;
    if (l + 1 < net->shape.layers) p.out = s->x[l + 1], p.slopes = s->slopes[l];
    else p.c = as_fp32(net->z[l], N);
    if (to_logits) g.classes = classes_of(&net->shape), g.last_weights = s->w[l + 1], g.logit_parts = s->logit_parts;
    begin_op(&s->ops, to_logits ? "forward and parts of the logits" : "forward", l);
    multiply_elsewhere(s, FORWARD, &p, net->z[l]);
    add_product(s, &g, p);
    launch_products(s, &g);
    return ceil_div(N, box_size(g.tiling));
}

static void loss_from_logits(Layers *s, const Network *net, const Batch *batch, float *losses) {
    int B = batch->count, last = net->shape.layers - 1, classes = classes_of(&net->shape);
    begin_op(&s->ops, "softmax and crossentropy");
    if (!(s->ops.version[CROSSENTROPY]->flags & FUSED)) launch(s->ops, Softmax{net->probs, net->z[last], B, classes});
    launch(s->ops,
           Crossentropy{losses, net->dz[last], net->z[last], net->probs, batch->labels, net->smoothing, B, classes});
    convert(s->dz[last], net->dz[last], B, classes, s->ops.stream);
}

// From layer l's dz to that of the layer below.
static void input_gradient(Layers *s, const Network *net, int l, int B, bool overlapped = false) {
    Products g = begin_products(s, INPUT_GRADIENT, NULL);
    g.overlapped = overlapped;
    Product p = {s->dz[l], s->w[l], B, net->shape.width[l], net->shape.width[l + 1], s->dz[l - 1], s->slopes[l - 1]};
    begin_op(&s->ops, "input gradient", l);
    multiply_elsewhere(s, INPUT_GRADIENT, &p, net->dx[l]);
    add_product(s, &g, p);
    launch_products(s, &g);
}

#endif
