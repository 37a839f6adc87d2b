// Epilogues: what becomes of a product's sums while they are still in registers. Each saves a kernel and a trip to
// memory.
#ifndef FAST_LAYERS_EPILOGUE_CUH
#define FAST_LAYERS_EPILOGUE_CUH

#include "../../mlpc/operand.cuh"

// Some parameters and their moments. A moment that the optimizer does not keep is NULL.
struct State {
    float *params, *moment1, *moment2;
};

struct Epilogue {
    // BIAS_ACTIVATION does the trainer's activation and dropout, and saves their derivative for TIMES_SLOPE. ReLU
    // without dropout has a cheaper pair, since its output shows its slope.
    enum { STORE, BIAS, BIAS_RELU, RELU_GRADIENT, BIAS_ACTIVATION, TIMES_SLOPE, OPTIMIZE } kind;
    Operand out; // where the result goes, if anywhere
    Operand in =
        {}; // the other input: the bias (with ld 0), the ReLU's output, the slopes, or the weights to be updated
    const Hyperparams *hyperparams = NULL;
    State weights = {}, biases = {}; // for OPTIMIZE: the layer's parameters
    Operand bias_copy = {}; // the bias in the operands' precision: OPTIMIZE writes it, cuBLAS's BIAS_RELU reads it
    Operand slopes = {};    // for BIAS_ACTIVATION, as are the next two
    int activation = 0, layer = 0;
};

// What the epilogue reads for `count` elements from (m,n) on. It is loaded early, so that the wait is hidden.
struct Inputs4 {
    Raw4 in;
    Four<float> moment1, moment2;
};

__device__ static Inputs4 begin4(const Epilogue &e, int m, int n, int count) {
    Inputs4 loaded = {};
    if (e.kind != Epilogue::STORE) loaded.in = load4(e.in, m, n, count);
    if (e.kind == Epilogue::OPTIMIZE && e.weights.moment1)
        loaded.moment1 = load4(e.weights.moment1 + m * e.in.ld + n, count);
    if (e.kind == Epilogue::OPTIMIZE && e.weights.moment2)
        loaded.moment2 = load4(e.weights.moment2 + m * e.in.ld + n, count);
    return loaded;
}

// A kernel that is compiled for one LAYOUT leaves out the other layouts' kinds. LAYOUTS means any.
template <Layout LAYOUT>
__device__ static void finish4(const Epilogue &e, Hyperparams h, Inputs4 loaded, Four<float> sums, int m, int n,
                               int count) {
    Four<float> in = as_floats(loaded.in, e.in.precision);
    if (LAYOUT == FORWARD || LAYOUT == LAYOUTS) {
        for (int j = 0; j < 4; j++) {
            float &x = sums.at[j];
            if (e.kind == Epilogue::BIAS || e.kind == Epilogue::BIAS_RELU) x += in.at[j];
            if (e.kind == Epilogue::BIAS_RELU) x = x < 0 ? 0 : x;
        }
        if (e.kind == Epilogue::BIAS_ACTIVATION) {
            Four<float> slopes;
            for (int j = 0; j < 4; j++) {
                float z = sums.at[j] + in.at[j], scale = h.dropout > 0 ? dropout_scale(&h, e.layer, m, n + j) : 1;
                sums.at[j] = activation(e.activation, z) * scale;
                slopes.at[j] = activation_slope(e.activation, z) * scale;
            }
            store4(e.slopes, m, n, slopes, count);
        }
    }
    for (int j = 0; j < 4 && (LAYOUT == INPUT_GRADIENT || LAYOUT == LAYOUTS); j++) {
        if (e.kind == Epilogue::RELU_GRADIENT) sums.at[j] = in.at[j] > 0 ? sums.at[j] : 0;
        if (e.kind == Epilogue::TIMES_SLOPE) sums.at[j] *= in.at[j];
    }
    if ((LAYOUT == WEIGHT_GRADIENT || LAYOUT == LAYOUTS) && e.kind == Epilogue::OPTIMIZE) {
        for (int j = 0; j < 4; j++)
            sums.at[j] =
                updated(in.at[j], h.rate, direction(h, sums.at[j], in.at[j], loaded.moment1.at, loaded.moment2.at, j));
        store4(e.weights.params + m * e.in.ld + n, sums, count);
        if (e.weights.moment1) store4(e.weights.moment1 + m * e.in.ld + n, loaded.moment1, count);
        if (e.weights.moment2) store4(e.weights.moment2 + m * e.in.ld + n, loaded.moment2, count);
    }
    if (e.out.at) store4(e.out, m, n, sums, count);
}

// A bias is a weight whose input is always 1. So for an optimizer step, the matmuls run one more column of blocks
// that multiply by ones, and their sums are the bias gradient.
__device__ static void finish_bias(const Epilogue &e, Hyperparams h, float gradient, int m) {
    float *bias = &e.biases.params[m];
    *bias = updated(*bias, h.rate, direction(h, gradient, *bias, e.biases.moment1, e.biases.moment2, m));
    if (e.bias_copy.precision >= FP16) store4(e.bias_copy, 0, m, {{*bias}}, 1);
}

static Epilogue epilogue_of(Matmul p) {
    return p.epilogue ? *p.epilogue : Epilogue{Epilogue::STORE, {p.c, p.ldc, FP32}};
}

// The epilogue as a kernel of its own, on c (M,N): for a matmul that has none, and to convert between precisions.
__global__ static void finish_kernel(const float *c, Epilogue e, int M, int N) {
    wait_for_previous_kernel();
    int fours = ceil_div(N, 4), m = thread_number() / fours, n = thread_number() % fours * 4;
    if (m >= M) return;
    Four<float> sums = load4(c + (size_t)m * N + n, N - n);
    finish4<LAYOUTS>(e, e.hyperparams ? *e.hyperparams : Hyperparams{}, begin4(e, m, n, N - n), sums, m, n, N - n);
}

static void finish(const float *c, Epilogue e, int M, int N, cudaStream_t stream) {
    launch_early(finish_kernel, ceil_div(M * ceil_div(N, 4), BLOCK), BLOCK, 0, stream, c, e, M, N);
}

static void convert(Operand to, const float *from, int rows, int cols, cudaStream_t stream) {
    if (to.at != from) finish(from, {Epilogue::STORE, to}, rows, cols, stream);
}

#endif
