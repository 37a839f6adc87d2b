// The warps that go from hidden sums to the loss, and back.
#ifndef FAST_RESIDENT_SHALLOW_HEAD_CUH
#define FAST_RESIDENT_SHALLOW_HEAD_CUH

#include "../../activations.cuh"
#include "../phase_clock.cuh"
#include "barriers.cuh"
#include "exchange.cuh"

namespace shallow {

// One image's softmax, over the logits of four neighbouring lanes.
template <int GROUPS>
struct OwnersSoftmax {
    float4 z[GROUPS], probs[GROUPS];
    float top, total;

    __device__ void shift_by(float shift) {
        top = shift;
        for (int i = 0; i < GROUPS; i++) {
            float4 e = probs[i] = {quick_exp(z[i].x - top), quick_exp(z[i].y - top), quick_exp(z[i].z - top),
                                   quick_exp(z[i].w - top)};
            total = i ? total + ((e.x + e.y) + (e.z + e.w)) : (e.x + e.y) + (e.z + e.w);
        }
        auto of_lane = [&](int other) { return __shfl_xor_sync(ALL_LANES, total, other); };
        total = (total + of_lane(1)) + (of_lane(2) + of_lane(3)); // three shuffles at once beat two in a row
        for (float4 &e : probs) e = quick_reciprocal(total) * e;
    }

    // Shifting by the maximum costs two shuffles on the critical path, so it is done only if the plain sum is out of
    // range.
    __device__ void run() {
        shift_by(0);
        if (__builtin_expect(__any_sync(ALL_LANES, !(total > 1e-20f && total < 1e20f)), 0)) {
            float most = -INFINITY;
            for (float4 v : z) most = fmaxf(most, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
            shift_by(warp_max(most, 4));
        }
    }

    __device__ float loss(float4 (&wanted)[GROUPS], int classes) {
        float log_total = top + __logf(total), sum = 0;
        for (int j = 0; j < 4 * GROUPS; j++)
            if (j / 4 * 16 + column_of(j % 4) < classes)
                sum += loss_term(element(z[j / 4], j % 4) - log_total, element(wanted[j / 4], j % 4));
        return warp_sum(sum, 4);
    }
};

// The hidden units (8 images,16 units) for the 8 images number `eight` of a pass, and their slopes.
template <class V>
__device__ static uint2 hidden_units(uint2 &slopes, Shared<V> &s, int kind, int pass, int eight, float4 dropout) {
    int lane = threadIdx.x % 32;
    float4 part[FIRST_WARPS];
    for (int w = 0; w < FIRST_WARPS; w++) {
        auto v = s.sums[pass % 2][w][eight][lane];
        if constexpr (V::HALF_SUMS) part[w] = {unpack(v.x).x, unpack(v.x).y, unpack(v.y).x, unpack(v.y).y};
        else part[w] = v;
    }
    float4 sum = ((part[0] + part[1]) + (part[2] + part[3])) + ((part[4] + part[5]) + part[6]);
    float4 z = (V::HALF_SUMS ? 1 : 1 / V::WEIGHT_SCALE) * sum + s.b1[lane];
    if (V::PLAIN) return {pack_relu(z.x, z.y), pack_relu(z.z, z.w)}; // these show their own slopes
    float x[4], slope[4];
    activate(x, slope, {z.x, z.y, z.z, z.w}, kind);
    for (int j = 0; j < 4; j++) x[j] *= element(dropout, j), slope[j] *= element(dropout, j);
    slopes = {pack(slope[0], slope[1]), pack(slope[2], slope[3])};
    return {pack(x[0], x[1]), pack(x[2], x[3])};
}

// Head warp number `warp` takes 8 images in each pass. It may also own one.
template <class V, bool PROFILE>
__device__ static void head(Shared<V> &s, const Arguments &p, int warp) {
    const int GROUPS = V::GROUPS;
    int lane = threadIdx.x % 32, g = lane / 4, passes = passes_of<V>(p);
    const Exchange<V> exchange = {s, p, warp, g, lane % 4};
    int owned = exchange.owned(), tile = warp / 2;
    bool is_owner = exchange.is_owner();
    int next_label = is_owner ? p.labels[owned] : -1;
    Hyperparams next = p.hyperparams[0];
    PhaseClock clock = {PROFILE && is_owner && owned == 0 && lane == 0 ? p.cycles : NULL};
    for (int step = 0; step < p.steps; step++) {
        // While the first layer works, make ready whatever does not depend on it.
        exchange.begin_step();
        int label = next_label;
        float scale = V::PLAIN ? -V::WEIGHT_SCALE * next.rate * next.per_image : 1;
        float4 wanted[GROUPS], dropout[V::PASSES] = {}; // its factors also turn off the units that are padding
        for (int j = 0; j < 4 * GROUPS; j++)
            element(wanted[j / 4], j % 4) =
                opaque(target(j / 4 * 16 + column_of(j % 4), label, p.smoothing, p.classes));
        uint32_t real[2 * GROUPS]; // masks the gradients of padding, in pairs: a branch there would cost 4 % of a step
        for (int j = 0; j < 2 * GROUPS; j++) {
            int left = label < 0 ? 0 : p.classes - j / 2 * 16 - column_of(j % 2 * 2);
            real[j] = opaque(left > 1 ? 0xffffffffu : left > 0 ? 0xffffu : 0);
        }
#pragma unroll
        for (int j = 0; j < 4 * V::PASSES && !V::PLAIN; j++) {
            int row = V::ROWS * (j / 4) + 8 * warp + g, unit = unit_number<V>(p, column_of(j % 4));
            float factor = next.dropout > 0 ? dropout_scale(&next, 0, row, unit) : 1;
            element(dropout[j / 4], j % 4) = opaque(unit < p.hidden ? factor : 0);
        }
        if (step + 1 < p.steps) {
            if (is_owner) next_label = p.labels[(step + 1) * passes * V::ROWS + owned];
            next = p.hyperparams[step + 1];
        }

        // Forward: this block's partial sum of the logits.
        uint2 slopes = {};
#pragma unroll 1
        for (int pass = 0; pass < passes; pass++, dropout[0] = dropout[V::PASSES - 1]) {
            wait_for<V>(SUMS_READY, sums_of<V>(pass, tile));
            clock.end(0);
            uint2 h = hidden_units(slopes, s, p.activation, pass, warp, dropout[0]);
#pragma unroll
            for (int c = 0; c < GROUPS; c++) {
                uint4 w2 = s.w2_forward[c][lane];
                float4 b2 = s.b2[c][lane], low = {b2.x, b2.y}, high = {b2.z, b2.w};
                mma(low, {h.x, 0, h.y, 0}, w2.x, w2.y); // only the top 8 of the product's 16 rows are used
                mma(high, {h.x, 0, h.y, 0}, w2.z, w2.w);
                exchange.send_partial(pass, c, {low.x, low.y, high.x, high.y}, step);
            }
            clock.end(1);
            transpose(h.x, h.y);
            s.hidden[HEAD_WARPS * pass + warp][lane] = h;
            if (V::PLAIN) slopes = {relu_slopes(h.x), relu_slopes(h.y)};
            else transpose(slopes.x, slopes.y);
            if (V::PASSES > 1)
                s.dhidden[HEAD_WARPS * pass + warp][lane] = slopes; // until the gradient takes their place
        }
        if (V::PLAIN) announce<V>(LOGITS_SENT);
        uint4 w2_backward[GROUPS];
        for (int c = 0; c < GROUPS; c++) w2_backward[c] = s.w2_backward[c][lane];

        OwnersSoftmax<GROUPS> softmax = {};
        if (is_owner) {
            exchange.receive_logits(softmax.z, step);
            clock.end(2);
            softmax.run();
#pragma unroll
            for (int c = 0; c < GROUPS; c++) {
                auto d = [&](int j) { return loss_gradient(element(softmax.probs[c], j), element(wanted[c], j)); };
                exchange.send_gradient(c, {pack(d(0), d(1)) & real[2 * c], pack(d(2), d(3)) & real[2 * c + 1]}, step);
            }
            clock.end(3);
        }

        // Backward: dhidden = w2^T dlogits^T, times the slopes.
        uint2 dlogits[V::PASSES][GROUPS];
        exchange.receive_gradients(dlogits, step);
        clock.end(4);
#pragma unroll
        for (int pass = 0; pass < V::PASSES && pass < passes; pass++) {
            int eight = HEAD_WARPS * pass + warp;
            if (V::PASSES > 1) slopes = s.dhidden[eight][lane];
            float4 dh = {};
            for (int c = 0; c < GROUPS; c++) {
                mma(dh, w2_backward[c], dlogits[pass][c].x, dlogits[pass][c].y);
                s.dlogits[c][eight][lane] = dlogits[pass][c];
            }
            s.dhidden[eight][lane] = {multiply_pairs(pack(scale * dh.x, scale * dh.y), slopes.x),
                                      multiply_pairs(pack(scale * dh.z, scale * dh.w), slopes.y)};
        }
        announce<V>(GRADIENTS_READY, tile);
        clock.end(5);

        if (is_owner) { // last, or the compiler would make the gradient wait for it
            float loss = softmax.loss(wanted, p.classes);
            if (lane == 0 && label >= 0) p.losses[step * p.batch + owned] = loss;
        }
    }
}

} // namespace shallow

#endif
