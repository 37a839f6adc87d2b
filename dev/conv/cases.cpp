// What the checker asks of a convolution.
#include "dev/checker/problem.h"
#include "reference.h"

using namespace checker;

// Multiples of 1 / steps, from -1 to 1. With up to 1,024 steps TF32 holds them exactly, so only the summing can differ.
static Pattern random_steps(Problem &p, int rows, int cols, float steps) {
    Pattern pattern = p.random(rows, cols);
    for (float &value : pattern.values) value = rintf(steps * value) / steps;
    return pattern;
}

static void pose(Problem &p) {
    Layout layout = p.is("forward") ? FORWARD : p.is("input_gradient") ? INPUT_GRADIENT : WEIGHT_GRADIENT;
    const int *n = p.size;
    Conv conv = {NULL, NULL, NULL, NULL, layout, n[0], n[1], n[2], n[3], n[4], n[5], p.workspace, p.stream};
    Conv distinct = conv;
    distinct.B = p.dry ? 0 : p.period(conv.B, 1.0 * conv.H * conv.W * conv.weights() / 4, 3);
    int C = conv.C, K = conv.K, patch = conv.taps() * C, rows = max_int(1, distinct.pixels());
    int terms = layout == WEIGHT_GRADIENT ? conv.pixels() : conv.taps() * conv.channels_in();

    // The tolerance is the matmul's for tensor cores. In a long sum that would hide a lost term, so there the operands
    // are -1, 0 and 1, whose sums are exact. So too in a sum over repeated images, whose roundings do not cancel.
    bool exact = terms > 4096 || (layout == WEIGHT_GRADIENT && distinct.B < conv.B);
    float steps = exact ? 1 : 1024, tolerance = exact ? 0 : 1.2e-6f * (float)(terms + 2);
    Pattern x = random_steps(p, rows, C, steps), w = random_steps(p, K, patch, steps);
    Pattern dy = random_steps(p, rows, K, steps);
    Pattern out = layout == WEIGHT_GRADIENT ? Pattern(K, patch) : Pattern(rows, conv.channels_out());

    std::vector<double> sums(out.values.size());
    double *sum = sums.data();
    const float *xs = x, *ws = w, *dys = dy;
    if (layout == FORWARD) for_each_product(distinct, [=](int y, int i, int j) { sum[y] += xs[i] * ws[j]; });
    if (layout == INPUT_GRADIENT) for_each_product(distinct, [=](int y, int i, int j) { sum[i] += dys[y] * ws[j]; });
    if (layout == WEIGHT_GRADIENT && distinct.B) { // a large batch repeats its images, and then begins them once more
        int repeats = conv.B / distinct.B;
        for_each_product(distinct, [=](int y, int i, int j) { sum[j] += dys[y] * xs[i]; });
        for (double &each : sums) each *= repeats;
        distinct.B = conv.B % distinct.B;
        for_each_product(distinct, [=](int y, int i, int j) { sum[j] += dys[y] * xs[i]; });
    }
    out.values.assign(sums.begin(), sums.end());

    if (layout == WEIGHT_GRADIENT) conv.out = p.output("dw", out, K, patch, tolerance, 0);
    else conv.out = p.output(layout == FORWARD ? "y" : "dx", out, conv.pixels(), out.cols, tolerance, 0);
    if (layout != INPUT_GRADIENT) conv.x = p.input("x", x, conv.pixels(), C);
    if (layout != WEIGHT_GRADIENT) conv.w = p.input("w", w, K, patch);
    if (layout != FORWARD) conv.dy = p.input("dy", dy, conv.pixels(), K);
    p.call_with(conv);
    p.flops = 2.0 * conv.pixels() * conv.weights();
}

CASES("conv", "BxHxWxCxKxR", pose) {
    cases.layouts = "forward input_gradient weight_gradient";
    cases.small = "1x1x1x1x1x1 1x2x3x1x1x3 2x3x2x2x3x3 3x1x1x37x10x1 1x9x8x1x4x5 1x3x10x3x2x7 1x4x5x4x36x3 "
                  "2x9x8x8x4x3 1x2x1x68x12x1";
    cases.big = "5x28x28x1x32x5 5x14x14x32x64x3 7x7x7x64x128x3 2x17x33x5x131x7 3x9x11x132x68x3 257x1x1x2047x47x1 "
                "80021x3x3x4x4x3 1x300x300x3x4x3";
    // train_cnn's layers. The first needs no input gradient.
    cases.timed = "cnn=256x28x28x1x32x5:forward cnn=256x28x28x1x32x5:weight_gradient cnn=256x14x14x32x64x3 "
                  "cnn=256x7x7x64x128x3 cnn=256x1x1x2048x10x1 large=64x32x32x128x128x3:forward";
    cases.explained = "2x14x14x16x32x3";
    cases.library = "cudnn";
    cases.why_not = [](const int *n) {
        if (n[5] % 2 == 0 || n[5] > MAX_FILTER_SIZE) return "has a filter size R that is not 1, 3, 5 or 7";
        if (1.0 * n[3] * n[4] * n[5] * n[5] > MAX_CONV_WEIGHTS) return "is too large; keep w within 2^22 elements";
        return if_too_large(1.0 * n[0] * n[1] * n[2] * max_int(n[3], n[4]));
    };
}
