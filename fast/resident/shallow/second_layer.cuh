// The warp that holds the second layer and the biases, and fetches images.
#ifndef FAST_RESIDENT_SHALLOW_SECOND_LAYER_CUH
#define FAST_RESIDENT_SHALLOW_SECOND_LAYER_CUH

#include "barriers.cuh"

namespace shallow {

// Each block asks for a slice of a step's images, and every slice is delivered to the whole cluster, or else to L2.
template <class V>
__device__ static void fetch_images(Shared<V> &s, const Arguments &p, int step) {
    const int VECTORS = V::TILES * TILE_VECTORS, EACH = VECTORS / CLUSTER_BLOCKS; // of a pass
    int passes = passes_of<V>(p), lane = threadIdx.x % 32;
    for (int pass = 0; pass < V::PASSES && V::IN_CLUSTER && step < p.steps && lane == 0; pass++) {
        int turn = step * V::PASSES + pass, stage = turn % V::STAGES, first = blockIdx.x * EACH;
        mbarrier_expect(&s.images_ready[stage], 16 * VECTORS);
        copy_to_cluster((uint4 *)dynamic_shared + stage * VECTORS + first, p.images + turn * VECTORS + first, 16 * EACH,
                        &s.images_ready[stage]);
    }
    if (step < p.steps && !V::IN_CLUSTER)
        for (int i = 8 * (32 * blockIdx.x + lane); i < passes * VECTORS; i += 8 * 32 * gridDim.x)
            prefetch_to_l2(p.images + step * passes * VECTORS + i);
    __syncwarp();
}

template <class V>
__device__ static void second_layer(Shared<V> &s, const Arguments &p) {
    int lane = threadIdx.x % 32;
    auto w_place = [&](int i) {
        return [&, i](int j) {
            int unit = unit_number<V>(p, lane / 4 + j / 2 * 8), c = 8 * i + column_of(j % 2);
            return Place{p.w2 + c * p.hidden + unit, unit < p.hidden && c < p.classes};
        };
    };
    auto b1_place = [&](int j) {
        int unit = unit_number<V>(p, column_of(j));
        return Place{p.b1 + unit, unit < p.hidden};
    };
    auto b2_place = [&](int i) {
        return [&, i](int j) { return Place{p.b2 + 16 * i + column_of(j), 16 * i + column_of(j) < p.classes}; };
    };
    Parameters w[2 * V::GROUPS], b1, b2[V::GROUPS]; // each w is (16 units,8 classes). Only block 0's b2 counts.
#pragma unroll
    for (int i = 0; i < 2 * V::GROUPS; i++) w[i].template load<V>(p, w_place(i));
#pragma unroll
    for (int i = 0; i < V::GROUPS; i++) b2[i].template load<V>(p, b2_place(i));
    b1.load<V>(p, b1_place);
    const int AHEAD = V::IN_CLUSTER ? V::STAGES / V::PASSES - 1 : 2; // steps
#pragma unroll 1
    for (int step = 0; step < AHEAD; step++) fetch_images(s, p, step);

    for (int step = 0; step < p.steps; step++) {
        Hyperparams h = p.hyperparams[step]; // early, or the fence in fetch_images() would wait for this load
#pragma unroll
        for (int i = 0; i < V::GROUPS; i++) {
            float4 low = w[2 * i].values, high = w[2 * i + 1].values, bias = blockIdx.x == 0 ? b2[i].values : float4{};
            uint4 operand = s.w2_backward[i][lane] = {pack(low.x, low.y), pack(low.z, low.w), pack(high.x, high.y),
                                                      pack(high.z, high.w)};
            transpose(operand.x, operand.y);
            transpose(operand.z, operand.w);
            for (int j = 0; j < 4; j++)
                if (!b2_place(i)(j).exists) element(bias, j) = -1e30f; // no softmax will notice such a class
            s.w2_forward[i][lane] = operand, s.b2[i][lane] = bias;
        }
        s.b1[lane] = b1.values;
#pragma unroll 1
        for (int pass = 0; pass < passes_of<V>(p); pass++)
            for (int t = 0; t < V::TILES; t++) wait_for<V>(SUMS_READY, sums_of<V>(pass, t));
        // Refill the previous step's stage: every block has sent this step's logits, so it has left that one. Images
        // that are asked for now arrive after the exchange, and do not get in its way.
        if (V::IN_CLUSTER) mbarrier_wait(&s.partials_ready[s.ALL_TILES - 1], step);
        fetch_images(s, p, step + AHEAD);

        // The second layer's gradient is hidden * dlogits, and a row of ones sums a gradient over the images.
        const uint32_t one = pack(1, 1);
        const uint4 ones = {one, one, one, one};
        float4 dw[2 * V::GROUPS] = {}, db1[2] = {}, db2[2 * V::GROUPS] = {};
        auto add_tile = [&](int t) {
            uint4 hidden = left_operand(s.hidden, t), dhidden = left_operand(s.dhidden, t);
            mma(db1[0], ones, dhidden.x, dhidden.z);
            mma(db1[1], ones, dhidden.y, dhidden.w);
#pragma unroll
            for (int i = 0; i < V::GROUPS; i++) {
                uint4 d = left_operand(s.dlogits[i], t);
                transpose(d.x, d.z);
                transpose(d.y, d.w);
                mma(dw[2 * i], hidden, d.x, d.z), mma(dw[2 * i + 1], hidden, d.y, d.w);
                mma(db2[2 * i], ones, d.x, d.z), mma(db2[2 * i + 1], ones, d.y, d.w);
            }
        };
#pragma unroll
        for (int t = 0; t < V::TILES; t++) {
            if (V::IN_CLUSTER && t > 0) stop_reordering<1>(step);
            wait_for<V>(GRADIENTS_READY, t);
#pragma unroll 1
            for (int pass = 0; pass < passes_of<V>(p); pass++) add_tile(pass * V::TILES + t);
        }
        auto step_by = [&](Parameters &four, float4 gradient, float plain_factor) {
            if (V::PLAIN) four.values = four.values + plain_factor * gradient;
            else if (p.moment) four.step<MOMENTUM>(h, gradient);
            else four.step<SGD>(h, gradient);
        };
#pragma unroll
        for (int i = 0; i < 2 * V::GROUPS; i++) step_by(w[i], dw[i], -h.rate * h.per_image);
#pragma unroll
        for (int i = 0; i < V::GROUPS; i++)
            step_by(b2[i], {db2[2 * i].x, db2[2 * i].y, db2[2 * i + 1].x, db2[2 * i + 1].y}, -h.rate * h.per_image);
        step_by(b1, {db1[0].x, db1[0].y, db1[1].x, db1[1].y}, 1 / V::WEIGHT_SCALE);
    }

#pragma unroll
    for (int i = 0; i < 2 * V::GROUPS; i++) w[i].template store<V>(p, w_place(i));
    for (int i = 0; i < V::GROUPS; i++)
        if (lane < 4 && blockIdx.x == 0) b2[i].template store<V>(p, b2_place(i));
    if (lane < 4) b1.store<V>(p, b1_place);
}

} // namespace shallow

#endif
