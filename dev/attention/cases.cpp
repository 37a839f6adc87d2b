// What the checker asks of attention.
#include "dev/checker/problem.h"
#include "op.cuh"

using namespace checker;

// Multiples of limit / 1024, which fp16 holds exactly.
static Pattern random_halves(Problem &p, int rows, int cols, float limit) {
    Pattern pattern = p.random(rows, cols);
    for (float &value : pattern.values) value = rintf(1024 * value) * limit / 1024;
    return pattern;
}

// One head, in double, where exp() needs no shift. Its queries repeat after `period` tokens, so one sweep over the keys
// serves all the tokens that share a query.
static void attend(float *out, const float *q, const float *k, const float *v, const Attention &shape, int period) {
    size_t size = shape.size;
    for (int first = 0; first < period; first++) {
        std::vector<double> weighted(size);
        double total = 0;
        for (int query = first, key = 0; query < shape.tokens; query += period) {
            for (; key < shape.keys_seen_by(query); key++) {
                double score = 0;
                for (size_t d = 0; d < size; d++) score += (double)q[query * size + d] * k[key * size + d];
                double weight = exp(score / sqrt((double)size));
                for (size_t d = 0; d < size; d++) weighted[d] += weight * v[key * size + d];
                total += weight;
            }
            for (size_t d = 0; d < size; d++) out[query * size + d] = (float)(weighted[d] / total);
        }
    }
}

static void pose(Problem &p) {
    Attention a = {NULL, NULL, NULL, NULL, p.is("causal"), p.size[0], p.size[1], p.size[2], p.workspace, p.stream};
    int tokens = p.dry ? 1 : a.tokens, heads = p.period(a.heads, 1.0 * tokens * tokens * a.size, 3);
    int period = p.period(tokens, 1.0 * tokens * a.size, 13), distinct = heads * tokens, rows = a.heads * a.tokens;
    // Scores have a standard deviation of a third of q's limit. The extreme ones overflow expf, either way.
    Pattern q = random_halves(p, distinct, a.size, p.is("extreme") ? 256 : 4), out(distinct, a.size);
    Pattern k = random_halves(p, distinct, a.size, 1), v = random_halves(p, distinct, a.size, 1);
    for (size_t head = 0, each = (size_t)tokens * a.size; head < (size_t)heads && !p.dry; head++) {
        float *queries = q + head * each;
        for (size_t i = (size_t)period * a.size; i < each; i++) queries[i] = queries[i - (size_t)period * a.size];
        attend(out + head * each, queries, k + head * each, v + head * each, a, period);
    }
    // Tensor cores take the weights in fp16, each off by up to 2^-11, and no value is above 1.
    a.out = p.output("out", out, rows, a.size, 6e-4f, 0);
    a.q = p.input<__half>("q", q, rows, a.size, HALVES);
    a.k = p.input<__half>("k", k, rows, a.size, HALVES);
    a.v = p.input<__half>("v", v, rows, a.size, HALVES);
    p.call_with(a);
    p.flops = (a.causal ? 2.0 : 4.0) * rows * a.tokens * a.size; // two matrix products, or half of each
    if (p.is("extreme")) p.hint = "The scores are in the hundreds: subtract the largest before exp.";
}

CASES("attention", "HEADSxTOKENSxSIZE", pose) {
    cases.layouts = "forward causal";
    cases.variants = "plain extreme";
    cases.variants_take_turns = true;
    cases.small = "1x1x8 1x2x8 3x7x16 2x33x24 1x17x128 1x64x8 1x65x64 1x131x8";
    cases.big = "2x127x64 3x128x32 2x129x72 5x257x128 2x1031x64 70001x3x8";
    cases.timed = "large=64x2048x64";
    cases.explained = "1x128x64";
    cases.why_not = [](const int *size) {
        if (size[2] % 8 || size[2] > MAX_HEAD_SIZE) return "has a head size that is not one of 8, 16, 24, ... 128";
        if (size[1] > 1 << 16) return "has over 65,536 tokens";
        return if_too_large(1.0 * size[0] * size[1] * size[2]);
    };
}
