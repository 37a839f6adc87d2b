// The warps that hold the first layer.
#ifndef FAST_RESIDENT_SHALLOW_FIRST_LAYER_CUH
#define FAST_RESIDENT_SHALLOW_FIRST_LAYER_CUH

#include "barriers.cuh"

namespace shallow {

// Waits for a step's images, and returns this lane's address in this warp's first strip of them.
template <class V>
__device__ static const uint4 *find_images(Shared<V> &s, const Arguments &p, int step, int pass = 0) {
    int mine = threadIdx.x / 32 * STRIPS * 32 + threadIdx.x % 32;
    if (!V::IN_CLUSTER) return p.images + (step * passes_of<V>(p) + pass) * V::TILES * TILE_VECTORS + mine;
    uint32_t turn = step * V::PASSES + pass, lap = turn / V::STAGES, stage = turn - lap * V::STAGES;
    mbarrier_wait(&s.images_ready[stage], (int)lap);
    return (const uint4 *)dynamic_shared + stage * V::TILES * TILE_VECTORS + mine;
}

using Weights = Parameters[2 * STRIPS]; // each (16 units,8 pixels), as the tensor cores hold sums

// z (16 images,16 units) += x w^T, for one strip. Rounded to fp16, sums have a right operand's layout.
template <class V>
__device__ static void add_strip(float4 (&z)[2], uint4 x, const Weights &w, int k) {
    float4 left = w[2 * k].values, right = w[2 * k + 1].values;
    mma(z[0], x, pack(left.x, left.y), pack(right.x, right.y));
    if (!V::NARROW) mma(z[1], x, pack(left.z, left.w), pack(right.z, right.w));
}

template <class V>
__device__ static void store_sums(Shared<V> &s, float4 left, float4 right, int tile, int pass) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    auto store = [&](int eight, float4 v) {
        if constexpr (!V::HALF_SUMS) s.sums[pass % 2][warp][eight][lane] = v;
        else v = 1 / V::WEIGHT_SCALE * v, s.sums[pass % 2][warp][eight][lane] = {pack(v.x, v.y), pack(v.z, v.w)};
    };
    store(2 * tile, {left.x, left.y, right.x, right.y});
    store(2 * tile + 1, {left.z, left.w, right.z, right.w});
}

// The update is itself a product, w += dhidden^T x, and the images stay in registers from the forward pass on.
//
// The first tile's sums leave before the second's are begun, and its update starts before the second's gradient is in.
// That takes a quarter of the products off the critical path. Through L2, the compiler's own order is faster.
template <class V>
__device__ static void plain_steps(Shared<V> &s, const Arguments &p, Weights &w) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, last = passes_of<V>(p) - 1, step = 0;
    // Each is (16 images,16 pixels). As one is used for the last time, the next is loaded over it.
    uint4 x[V::TILES][STRIPS];
    const uint4 *next = find_images(s, p, 0);
    auto load_strip = [&](int t, int k) {
        const uint4 *from = next + t * TILE_VECTORS + 32 * k;
        x[t][k] = V::IN_CLUSTER ? load_in_order(from) : __ldg(from);
    };
#pragma unroll
    for (int i = 0; i < V::TILES * STRIPS; i++) load_strip(i / STRIPS, i % STRIPS);
    if (warp == 0) s.identity[lane] = identity_operand();

    auto forward = [&](int pass, bool more_passes) {
#pragma unroll
        for (int t = 0; t < V::TILES; t++) {
            if (V::IN_CLUSTER && t > 0) stop_reordering<1>(step);
            float4 z[2][2] = {}; // even and odd strips apart, so that an mma need not wait for the one before
#pragma unroll
            for (int k = 0; k < STRIPS; k++) {
                add_strip<V>(z[k % 2], x[t][k], w, k);
                if (more_passes) load_strip(t, k);
            }
            store_sums(s, z[0][0] + z[1][0], z[0][1] + z[1][1], t, pass);
            if (V::IN_CLUSTER || !more_passes) announce<V>(SUMS_READY, sums_of<V>(pass, t));
        }
        // Once the heads are here, they are done with the pass before, whose place the next one takes.
        for (int t = 0; t < V::TILES && more_passes && !V::IN_CLUSTER; t++) wait_for<V>(SUMS_READY, t);
    };
    auto transpose_images = [&] {
        uint4 identity = s.identity[lane]; // read here, so that the compiler cannot move the transposing any earlier
#pragma unroll
        for (int t = 0; t < V::TILES; t++)
            for (uint4 &v : x[t]) transpose(v.x, v.y, identity), transpose(v.z, v.w, identity);
    };
    auto update = [&](int pass, bool must_wait) {
#pragma unroll
        for (int t = 0; t < V::TILES; t++) {
            if (V::IN_CLUSTER && t > 0) stop_reordering<2>(step);
            if (must_wait) wait_for<V>(GRADIENTS_READY, t);
            uint4 dhidden = left_operand<V::IN_CLUSTER>(s.dhidden, pass * V::TILES + t); // ahead of the next images
#pragma unroll
            for (int k = 0; k < STRIPS; k++) {
                mma(w[2 * k].values, dhidden, x[t][k].x, x[t][k].y);
                mma(w[2 * k + 1].values, dhidden, x[t][k].z, x[t][k].w);
                load_strip(t, k);
            }
        }
    };
    // The last pass stays in registers, so the update begins with it. Then come the others, and then the next step.
    auto pass_or_next_step = [&](int pass) {
        return find_images(s, p, pass < last ? step : min(step + 1, p.steps - 1), pass < last ? pass : 0);
    };

#pragma unroll 1
    for (; step < p.steps; step++) {
#pragma unroll 1
        for (int pass = 0; pass < last; pass++) {
            next = find_images(s, p, step, pass + 1);
            forward(pass, true);
        }
        forward(last, false);
        wait_for<V>(LOGITS_SENT); // now the tensor cores are idle until the gradients come
        transpose_images();
        next = pass_or_next_step(0);
        update(last, true);
#pragma unroll 1
        for (int pass = 0; pass < last; pass++) {
            transpose_images();
            next = pass_or_next_step(pass + 1);
            update(pass, false);
        }
    }
}

// Here the moments take the images' registers, so those are read from shared memory each time, as they are or
// transposed.
template <class V, int OPTIMIZER>
__device__ static void general_steps(Shared<V> &s, const Arguments &p, Weights &w) {
#pragma unroll 1
    for (int step = 0; step < p.steps; step++) {
        const uint4 *x = find_images(s, p, step); // the passes' stages are neighbours
#pragma unroll 1
        for (int pass = 0; pass < V::PASSES; pass++) {
            const uint4 *from = pass ? find_images(s, p, step, pass) : x;
            float4 z[V::TILES][2] = {};
#pragma unroll
            for (int k = 0; k < STRIPS; k++) {
                // Each pass rounds the weights again: there are no registers for the rounded ones.
                for (int j = 0; j < 8 && V::CROWDED; j++) {
                    float &weight = element(w[2 * k + j / 4].values, j % 4);
                    weight = opaque(weight);
                }
                for (int t = 0; t < V::TILES; t++)
                    add_strip<V>(z[t], load_blocks<false>(from + t * TILE_VECTORS + 32 * k), w, k);
            }
#pragma unroll
            for (int t = 0; t < V::TILES; t++)
                store_sums(s, z[t][0], z[t][1], t, pass), announce<V>(SUMS_READY, sums_of<V>(pass, t));
        }
        Hyperparams h = p.hyperparams[step];
        const int TILES = V::PASSES * V::TILES, EARLY = V::NARROW ? 3 : 0;
        auto transposed = [&](int k, int t) { return load_blocks<true>(x + t * TILE_VECTORS + 32 * k); };
        uint4 early[EARLY + 1][TILES]; // the strips that there are registers for, read while the exchange goes on
#pragma unroll
        for (int i = 0; i < EARLY * TILES; i++) early[i / TILES][i % TILES] = transposed(i / TILES, i % TILES);
        for (int t = 0; t < V::TILES; t++) wait_for<V>(GRADIENTS_READY, t);
        uint4 dhidden[TILES];
        for (int t = 0; t < TILES; t++) dhidden[t] = left_operand(s.dhidden, t);
#pragma unroll
        for (int k = 0; k < STRIPS; k++) {
            if (V::CROWDED && k == 2) stop_reordering<1>(step); // loads that run further ahead would spill registers
            float4 dw[2] = {};
            for (int t = 0; t < TILES; t++) {
                uint4 v = k < EARLY ? early[k][t] : transposed(k, t);
                mma(dw[0], dhidden[t], v.x, v.y);
                mma(dw[1], dhidden[t], v.z, v.w);
            }
            for (int half = 0; half < 2; half++) w[2 * k + half].step<OPTIMIZER, V::NARROW ? 2 : 4>(h, dw[half]);
        }
    }
}

template <class V>
__device__ static void first_layer(Shared<V> &s, const Arguments &p) {
    int unit = unit_number<V>(p, threadIdx.x % 32 / 4);
    int pixel = 16 * STRIPS * (threadIdx.x / 32) + threadIdx.x % 4 * (V::PLAIN ? 4 : 2); // see FragmentOrder
    auto place = [&](int i) {
        return [&, i](int j) {
            int n = unit + j / 2 * 8, k = i / 2 * 16 + i % 2 * (V::PLAIN ? 2 : 8) + j % 2; // counted from `pixel`
            return Place{p.w1 + n * p.pixels + pixel + k,
                         k < (n < p.hidden && (j < 2 || !V::NARROW) ? p.pixels - pixel : 0)};
        };
    };
    Weights w;
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) w[i].load<V>(p, place(i)), w[i].values = V::WEIGHT_SCALE * w[i].values;
    if constexpr (V::PLAIN) plain_steps(s, p, w);
    else if (p.moment) general_steps<V, MOMENTUM>(s, p, w);
    else general_steps<V, SGD>(s, p, w);
    // Without opaque(), the addresses and bounds of the first load would stay in registers all along.
    unit = opaque(unit), pixel = opaque(pixel);
#pragma unroll
    for (int i = 0; i < 2 * STRIPS; i++) w[i].values = 1 / V::WEIGHT_SCALE * w[i].values, w[i].store<V>(p, place(i));
}

} // namespace shallow

#endif
