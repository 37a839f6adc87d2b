// For each op: random operands of a given shape, the reference's answer, and how far from it a version may be.
#ifndef HARNESS_PROBLEMS_CUH
#define HARNESS_PROBLEMS_CUH

#include "arrays.cuh"
#include "mlpc/ops.cuh"
#include "reference.h"

#include <functional>

// What cases.py asks for. It documents each op's sizes and variants.
struct Case {
    Op op;
    Precision precision;
    char layout[32], variant[32];
    int size[4];
    int fused, timed; // fused only where that changes the operands. Ints leave no padding, for memcmp

    bool is(const char *name) const { return !strcmp(variant, name); }
};

inline void *workspace;

struct Problem {
    Case asked;
    std::vector<Array> arrays;
    std::function<void(const Version *)> launch;
    double flops = 0, bytes = 0; // the least that any version must do
    uint64_t random_state = 1;

    ~Problem() {
        for (const Array &array : arrays)
            for (void *memory : {array.allocation, (void *)array.initial.values, (void *)array.expected.values})
                return_memory(memory);
    }

    float uniform(float low, float high) { // Knuth's 64-bit linear congruential generator; its top 24 bits
        random_state = random_state * 6364136223846793005u + 1442695040888963407u;
        return low + (high - low) * (float)(random_state >> 40) / (1 << 24);
    }
    Pattern random(int rows, int cols, float low = -1, float high = 1) {
        Pattern pattern(rows, cols);
        for (float &value : pattern.values) value = uniform(low, high);
        return pattern;
    }

    void *add(Array array, const Pattern &initial, const Pattern &expected) {
        array.initial = upload(initial), array.expected = upload(expected);
        size_t element = array.element_bytes(), size = array.count() * element;
        size_t offset = asked.timed ? 0 : 16; // a check gives no more alignment than ops.cuh promises
        array.allocation = take_memory(size + element * 2 * GUARD + offset);
        array.data = (char *)array.allocation + GUARD * element + offset;
#ifndef __CUDACC__
        host::forbid_edges(array.name, array.data, size);
#endif
        bytes += (double)size * (!!initial.rows + !!expected.rows);
        arrays.push_back(array);
        return array.data;
    }
    template <class T = float>
    const T *input(const char *name, const Pattern &values, int rows, int cols, Type type = FLOATS, int stride = 0) {
        return (T *)add({name, type, rows, cols, stride ? stride : cols, {}, {}, 0, 0, NULL, NULL}, values, {});
    }
    float *output(const char *name, const Pattern &expected, int rows, int cols, float absolute, float relative,
                  const Pattern &initial = {}, int stride = 0) {
        Array array = {name, FLOATS, rows, cols, stride ? stride : cols, {}, {}, absolute, relative, NULL, NULL};
        return (float *)add(array, initial, expected);
    }
    template <class Arguments>
    void call_with(Arguments arguments) {
        launch = [=](const Version *version) { run(version, arguments); };
    }
};

// How many distinct rows an array gets. The period of a large one is prime, so no tile or stride shares it.
inline int period(int rows, double work_per_row, int prime = 251) {
    return rows * work_per_row > 1 << 20 ? min_int(rows, prime) : rows;
}

// ---- matmul ----

// The reference gets operands that the precision holds exactly, so only the summing can differ.
inline void round_to(Precision precision, Pattern &pattern) {
    for (float &value : pattern.values) {
        if (precision == BF16) value = __bfloat162float(__float2bfloat16(value));
        else if (precision != FP32) value = __half2float(__float2half(value)); // TF32 has fp16's mantissa
    }
}

inline void pose_matmul(Problem &p) {
    const Case &c = p.asked;
    int M = c.size[0], N = c.size[1], K = c.size[2];
    int m = period(M, N * (K / 16.0)), n = period(N, M * (K / 16.0), 241);
    Layout layout = FORWARD;
    while (layout < WEIGHT_GRADIENT && strcmp(c.layout, LAYOUT_NAMES[layout]) != 0) layout = Layout(layout + 1);
    bool a_transposed = layout == WEIGHT_GRADIENT, b_transposed = layout == FORWARD;

    Pattern a = a_transposed ? p.random(K, m) : p.random(m, K), b = b_transposed ? p.random(n, K) : p.random(K, n);
    round_to(c.precision, a), round_to(c.precision, b);
    Pattern product(m, n);
    if (layout == FORWARD) reference.matmul_forward(product, a, b, m, K, n);
    else if (layout == INPUT_GRADIENT) reference.matmul_input_gradient(product, a, b, m, n, K);
    else reference.matmul_weight_gradient(product, a, b, K, n, m);

    auto stride = [&](int cols, int multiple) {
        return round_up(c.is("padded") ? round_up(cols, 8) + 8 : cols + c.is("odd"), multiple);
    };
    Type type = c.precision == FP16 ? HALVES : c.precision == BF16 ? BFLOATS : FLOATS;
    int a_cols = a_transposed ? M : K, b_cols = b_transposed ? K : N, multiple = type == FLOATS ? 1 : 8;
    int lda = stride(a_cols, multiple), ldb = stride(b_cols, multiple), ldc = stride(N, 1);
    // K roundings of 2^-24 each, on sums of about sqrt(K), add up like a random walk: K * 2^-24 in all. Allow five
    // times that, and four times more to tensor cores, which truncate where an adder rounds.
    float tolerance = 3e-7f * (float)(K + 2) * (c.precision == FP32 ? 1 : 4);
    p.call_with(Matmul{p.output("c", product, M, N, tolerance, 0, {}, ldc),
                       p.input("a", a, a_transposed ? K : M, a_cols, type, lda),
                       p.input("b", b, b_transposed ? N : K, b_cols, type, ldb), M, N, K, lda, ldb, ldc, layout,
                       c.precision, NULL, workspace, stream});
    p.flops = 2.0 * M * N * K;
}

// ---- softmax and crossentropy ----

// Extreme rows take turns: all far below zero, all far above, and so spread out that most probabilities are 0.
inline Pattern random_logits(Problem &p, int rows, int cols) {
    Pattern logits = p.random(rows, cols, -4, 4);
    for (int i = 0; p.asked.is("extreme") && i < rows * cols; i++) {
        float &logit = logits.values[i];
        logit = i / cols % 3 == 0 ? logit - 200 : i / cols % 3 == 1 ? logit + 200 : logit * 60;
    }
    return logits;
}

// Room for __expf, and for a log-sum-exp near 256, where floats are 3e-5 apart; fp16 anywhere would be 5e-4 off.
inline float softmax_tolerance(const Case &c) { return c.is("extreme") ? 1e-4f : 2e-5f; }

inline void pose_softmax(Problem &p) {
    int rows = p.asked.size[0], cols = p.asked.size[1], distinct = period(rows, cols);
    Pattern logits = random_logits(p, distinct, cols), probs(distinct, cols);
    reference.softmax(probs, logits, distinct, cols);
    p.call_with(Softmax{p.output("probs", probs, rows, cols, 1e-12f, softmax_tolerance(p.asked)),
                        p.input("logits", logits, rows, cols), rows, cols, stream});
}

inline void pose_crossentropy(Problem &p) {
    const Case &c = p.asked;
    int rows = c.size[0], cols = c.size[1], distinct = period(rows, cols);
    float smoothing = c.is("unsmoothed") ? 0 : 0.1f, tolerance = softmax_tolerance(c);
    Pattern logits = random_logits(p, distinct, cols), probs(distinct, cols), dlogits(distinct, cols);
    Pattern losses(distinct, 1), labels(distinct, 1);
    std::vector<int> classes(distinct);
    for (int row = 0; row < distinct; row++) {
        classes[row] = row % 7 == 5 && !c.timed ? -1 : (int)p.uniform(0, (float)cols) % cols;
        labels.values[row] = (float)classes[row];
    }
    reference.softmax(probs, logits, distinct, cols);
    reference.crossentropy(losses, dlogits, logits, probs, classes.data(), smoothing, distinct, cols);
    Crossentropy arguments = {p.output("losses", losses, rows, 1, 2 * tolerance, tolerance),
                              p.output("dlogits", dlogits, rows, cols, tolerance / 2, 0),
                              p.input("logits", logits, rows, cols),
                              NULL,
                              p.input<int>("labels", labels, rows, 1, INTS),
                              smoothing,
                              rows,
                              cols,
                              stream};
    double least_bytes = p.bytes; // probs is a cost of not fusing
    if (!c.fused) arguments.probs = p.input("probs", probs, rows, cols);
    p.bytes = least_bytes;
    p.call_with(arguments);
}

// ---- relu, reduce and update ----

inline void pose_relu(Problem &p) {
    const Case &c = p.asked;
    int rows = c.size[0], cols = c.size[1], distinct = period(rows, cols), count = distinct * cols;
    Pattern in = p.random(distinct, cols), out(distinct, cols);
    for (int i = 4; i < count; i += 37) in.values[i] = NAN;
    Relu arguments = {NULL, NULL, NULL, NULL, rows, cols, stream};
    if (!strcmp(c.layout, "backward")) {
        Pattern activations = p.random(distinct, cols);
        reference.relu_forward(activations, activations, count);
        reference.relu_backward(out, in, activations, count);
        arguments.z = arguments.activations = p.input("activations", activations, rows, cols);
    } else {
        out = in;
        if (c.fused) {
            Pattern bias = p.random(1, cols);
            reference.add_bias(out, bias, distinct, cols);
            arguments.bias = p.input("bias", bias, 1, cols);
        }
        reference.relu_forward(out, out, count);
    }
    arguments.out = p.output("out", out, rows, cols, 0, 0, c.is("in_place") ? in : Pattern());
    arguments.in = c.is("in_place") ? arguments.out : p.input("in", in, rows, cols);
    p.call_with(arguments);
}

inline void pose_reduce(Problem &p) {
    int rows = p.asked.size[0], cols = p.asked.size[1], distinct = period(rows, max_int(cols, 128));
    Pattern in = p.random(distinct, cols), sums(1, cols), rest(1, cols);
    // Rounding grows with the rows until it would hide a lost one. Long columns hold 1 and -1, whose sum is exact.
    bool exact = distinct < rows;
    for (float &value : in.values) value = exact ? copysignf(1, value) : value;
    reference.reduce(sums, in, distinct, cols);
    if (rows % distinct) reference.reduce(rest, in, rows % distinct, cols);
    int repeats = rows / distinct;
    for (int col = 0; col < cols; col++) sums.values[col] = (float)repeats * sums.values[col] + rest.values[col];
    p.call_with(Reduce{p.output("sums", sums, 1, cols, exact ? 0 : 3e-7f * (float)rows, 0),
                       p.input("in", in, rows, cols), rows, cols, workspace, stream});
}

inline void pose_update(Problem &p) {
    int count = p.asked.size[0], distinct = period(count, 1);
    Pattern params = p.random(1, distinct), direction = p.random(1, distinct), rate = p.random(1, 1, 0.1f, 1);
    Pattern updated = params;
    reference.update(updated, direction, rate.values[0], distinct);
    p.call_with(Update{p.output("params", updated, 1, count, 3e-7f, 0, params), // with or without a fused multiply-add
                       p.input("direction", direction, 1, count), p.input("rate", rate, 1, 1), count, stream});
}

// ---- blur and resample: an array's row is one plane, so pixel (x,y) is column y * width + x ----

inline void pose_blur(Problem &p) {
    const int *size = p.asked.size;
    int planes = size[0], height = size[1], width = size[2], radius = size[3], pixels = height * width;
    int distinct = period(planes, pixels), length = 2 * radius + 1;
    Pattern in = p.random(distinct, pixels), out(distinct, pixels);
    // Symmetric like a Gaussian, but with ends as heavy as the middle, so that a lost tap shows. They sum to about 1.
    Pattern taps = p.random(1, length, 0.5f / (float)length, 1.5f / (float)length);
    for (int i = 0; i < radius; i++) taps.values[length - 1 - i] = taps.values[i];
    reference.blur(out, in, taps, distinct, height, width, radius);
    p.call_with(Blur{p.output("out", out, planes, pixels, 2e-6f, 0), p.input("in", in, planes, pixels),
                     p.input("taps", taps, 1, length), planes, height, width, radius, workspace, stream});
}

inline void pose_resample(Problem &p) {
    const Case &c = p.asked;
    int count = c.size[0], height = c.size[1], width = c.size[2], pixels = height * width;
    int distinct = period(count, pixels), stored = distinct + 3;
    float reach = c.is("far") ? 1.5f * (float)max_int(height, width) : 3; // of a shift, in pixels
    Pattern images = p.random(stored, pixels, 0, 256), indices = p.random(distinct, 1, 0, (float)stored);
    std::vector<uint8_t> grey(images.values.begin(), images.values.end());
    std::vector<int> chosen(indices.values.begin(), indices.values.end());
    Pattern affine = p.random(distinct, 6, -0.3f, 0.3f), field = p.random(distinct, 2 * pixels, -2, 2);
    for (int i = 0; i < distinct; i++) {
        float *t = &affine.values[6 * i];
        t[0] += 1, t[4] += 1, t[2] = p.uniform(-reach, reach), t[5] = p.uniform(-reach, reach);
    }
    bool elastic = !c.is("affine");
    Pattern out(distinct, pixels);
    reference.resample(out, grey.data(), chosen.data(), affine, elastic ? field.values.data() : NULL, distinct, height,
                       width);
    // A coordinate is good to a few parts in 2^24 of the image's size, and a pixel's step is up to 255 grey levels.
    float tolerance = 255 * 1e-6f * (float)(height + width + 8);
    p.call_with(Resample{
        p.output("out", out, count, pixels, tolerance, 0), p.input<uint8_t>("images", images, stored, pixels, BYTES),
        p.input<int>("indices", indices, count, 1, INTS), p.input("affine", affine, count, 6),
        elastic ? p.input("field", field, count, 2 * pixels) : NULL, count, height, width, workspace, stream});
}

inline void (*const POSE[OPS])(Problem &) = {pose_matmul, pose_softmax, pose_crossentropy, pose_relu,
                                             pose_reduce, pose_update,  pose_blur,         pose_resample};

#endif
