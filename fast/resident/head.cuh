// The warps that go from hidden sums to the loss, and back.
#ifndef FAST_RESIDENT_HEAD_CUH
#define FAST_RESIDENT_HEAD_CUH

#include "exchange.cuh"
#include "phase_clock.cuh"

static const char *const PHASES[] = {"first layer: update and forward", "sum across warps, ReLU, logits",
                                     "logits travel to their owner",    "softmax",
                                     "gradients travel back",           "hidden gradient"};

// 0xffff for each of two fp16 activations that is positive.
__device__ static uint32_t relu_mask(uint32_t pair) { return __hgt2_mask(*(__half2 *)&pair, __float2half2_rn(0)); }

// The owner's softmax, over the fragments of four neighbouring lanes. Returns the probabilities.
// Shifting by the maximum costs two shuffles on the critical path, so it is done only if the plain sum is out of range.
__device__ static float4 softmax_in_fours(float4 z, float *log_total) {
    float top = 0;
    float4 e = {quick_exp(z.x), quick_exp(z.y), quick_exp(z.z), quick_exp(z.w)};
    float total = warp_sum((e.x + e.y) + (e.z + e.w), 4);
    if (__builtin_expect(!(total > 1e-20f && total < 1e20f), 0)) { // the same in every lane
        top = warp_max(fmaxf(fmaxf(z.x, z.y), fmaxf(z.z, z.w)), 4);
        e = {quick_exp(z.x - top), quick_exp(z.y - top), quick_exp(z.z - top), quick_exp(z.w - top)};
        total = warp_sum((e.x + e.y) + (e.z + e.w), 4);
    }
    *log_total = top + __logf(total);
    return quick_reciprocal(total) * e;
}

template <bool CLUSTER, int TILES, bool PROFILE>
__device__ static void head(Shared &s, const Resident &p, int warp) {
    int lane = threadIdx.x % 32, g = lane / 4, groups = CLUSTER ? 1 : p.groups, rows = 16 * TILES * groups;
    int owned = warp * gridDim.x + blockIdx.x, next_label = owned < rows ? p.labels[owned] : -1;
    bool is_owner = owned < rows, has_images = TILES == 2 || warp < 2;
    Hyperparams next = p.hyperparams[0];
    std::conditional_t<CLUSTER, ClusterExchange, L2Exchange> exchange(s, p, warp);
    PhaseClock<PROFILE, COUNT_OF(PHASES)> clock;
    for (int step = 0; step < p.steps; step++) {
        // While the first layer works, make ready whatever does not depend on it.
        exchange.begin_step(is_owner, has_images);
        int label = next_label;
        float scale = -WEIGHT_SCALE * next.rate * next.per_image;
        float4 wanted;
        for (int j = 0; j < 4; j++)
            element(wanted, j) = column_of(j) < p.classes ? target(column_of(j), label, p.smoothing, p.classes) : 0;
        if (step + 1 < p.steps) {
            if (is_owner) next_label = p.labels[(step + 1) * rows + owned];
            next = p.hyperparams[step + 1];
        }

        for (int group = 0; group < groups; group++) { // forward: this block's partial sum of the logits
            sync_block(SUMS_READY);
            clock.end(0);
            if (!has_images) continue;
            float4 z = s.sums[group % 2][0][warp][lane];
            for (int w = 1; w < FIRST_WARPS; w++) z = z + s.sums[group % 2][w][warp][lane];
            z = 1 / WEIGHT_SCALE * z + s.b1[lane];
            uint4 w2_forward = s.w2_forward[lane];
            float4 b2 = s.b2[lane];
            uint2 h = {pack(z.x < 0 ? 0 : z.x, z.y < 0 ? 0 : z.y), pack(z.z < 0 ? 0 : z.z, z.w < 0 ? 0 : z.w)};
            float4 low = {b2.x, b2.y}, high = {b2.z, b2.w}; // only the top 8 of the product's 16 rows are used
            mma(low, {h.x, 0, h.y, 0}, w2_forward.x, w2_forward.y);
            mma(high, {h.x, 0, h.y, 0}, w2_forward.z, w2_forward.w);
            exchange.send_partial(32 * group + 8 * warp + g, {low.x, low.y, high.x, high.y}, step);
            clock.end(1);
            transpose(h.x, h.y);
            s.hidden[4 * group + warp][lane] = h;
        }
        sync_block(LOGITS_SENT);
        uint4 w2_backward = s.w2_backward[lane];

        if (is_owner) { // the logits' sum, the softmax, and its gradient
            float4 z = exchange.receive_partials(owned, step);
            clock.end(2);
            for (int bit = 4; bit < 32; bit *= 2)
                for (int j = 0; j < 4; j++) element(z, j) += __shfl_xor_sync(ALL_LANES, element(z, j), bit);
            float log_total;
            float4 dlogits = softmax_in_fours(z, &log_total);
            for (int j = 0; j < 4; j++)
                element(dlogits, j) =
                    label < 0 || column_of(j) >= p.classes ? 0 : loss_gradient(element(dlogits, j), element(wanted, j));
            exchange.send_gradient(owned, dlogits, step);
            clock.end(3);
            float loss = 0;
            for (int j = 0; j < 4; j++)
                if (column_of(j) < p.classes) loss += loss_term(element(z, j) - log_total, element(wanted, j));
            loss = warp_sum(loss, 4);
            if (lane == 0 && label >= 0) p.losses[step * p.batch + owned] = loss;
        }

        if (has_images) { // backward: dhidden = w2^T dlogits^T, where the unit was on
            float4 d[CLUSTER ? 1 : MAX_GROUPS];
            exchange.receive_gradients(d, step);
            clock.end(4);
#pragma unroll
            for (int group = 0; group < COUNT_OF(d); group++) {
                if (group >= groups) break;
                uint2 dlogits = {pack(d[group].x, d[group].y), pack(d[group].z, d[group].w)};
                uint2 h = s.hidden[4 * group + warp][lane];
                float4 dh = {};
                mma(dh, w2_backward, dlogits.x, dlogits.y);
                uint2 scaled = {pack(scale * dh.x, scale * dh.y), pack(scale * dh.z, scale * dh.w)};
                scaled = {scaled.x & relu_mask(h.x), scaled.y & relu_mask(h.y)};
                s.dhidden[4 * group + warp][lane] = scaled;
                s.dlogits[4 * group + warp][lane] = dlogits;
            }
        }
        sync_block(GRADIENTS_READY);
        clock.end(5);
    }
    if (owned == 0 && lane == 0) clock.add_to(p.cycles);
}

#endif
