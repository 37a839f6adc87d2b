// The warps that hold the first layer.
#ifndef FAST_RESIDENT_FIRST_LAYER_CUH
#define FAST_RESIDENT_FIRST_LAYER_CUH

#include "layout.cuh"

// Where this lane's images for a step are. A piece is its part of a left operand: pixels 4q to 4q + 3 of a strip, for
// images g and g + 8. Those stand in for columns 2q, 2q + 1, 2q + 8 and 2q + 9, since a sum does not mind the order.
template <bool CLUSTER, int TILES>
__device__ static const uint4 *find_images(Shared &s, const Resident &p, int step, int group) {
    int mine = threadIdx.x / 32 * STRIPS * 32 + threadIdx.x % 32;
    if (!CLUSTER) return p.images + (step * p.groups + group) * TILES * TILE_PIECES + mine;
    mbarrier_wait(&s.images_ready[step % IMAGE_STAGES], step / IMAGE_STAGES);
    return (const uint4 *)dynamic_shared + step % IMAGE_STAGES * TILES * TILE_PIECES + mine;
}

template <bool CLUSTER, int TILES>
__device__ static void first_layer(Shared &s, const Resident &p) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, groups = CLUSTER ? 1 : p.groups;
    int unit = UNITS * blockIdx.x + lane / 4, pixel = 16 * STRIPS * warp + 4 * (lane % 4);
    Padded w1 = {p.w1, p.hidden, p.pixels, p.pixels, 1};
    float4 w[2 * STRIPS];   // each (16 units,8 pixels)
    uint4 x[STRIPS][TILES]; // each (16 images,16 pixels). As one is used for the last time, the next is loaded over it.
#pragma unroll
    for (int j = 0; j < 2 * STRIPS; j++) w[j] = WEIGHT_SCALE * w1.load(unit, pixel + j / 2 * 16 + j % 2 * 2);
    const uint4 *next = find_images<CLUSTER, TILES>(s, p, 0, 0);
    auto load_strip = [&](int k) {
        for (int t = 0; t < TILES; t++)
            x[k][t] = CLUSTER ? next[t * TILE_PIECES + 32 * k] : __ldg(&next[t * TILE_PIECES + 32 * k]);
    };
#pragma unroll
    for (int k = 0; k < STRIPS; k++) load_strip(k);
    if (warp == 0) s.identity[lane] = identity_operand();

    auto forward = [&](int group, bool load_next) { // z = x w^T
        float4 z[TILES][2] = {};
#pragma unroll
        for (int k = 0; k < STRIPS; k++) {
            float4 left = w[2 * k], right = w[2 * k + 1]; // rounded to fp16, sums have a right operand's layout
            for (int t = 0; t < TILES; t++) {
                mma(z[t][0], x[k][t], pack(left.x, left.y), pack(right.x, right.y));
                mma(z[t][1], x[k][t], pack(left.z, left.w), pack(right.z, right.w));
            }
            if (load_next) load_strip(k);
        }
        for (int t = 0; t < TILES; t++) {
            s.sums[group % 2][warp][2 * t][lane] = {z[t][0].x, z[t][0].y, z[t][1].x, z[t][1].y};
            s.sums[group % 2][warp][2 * t + 1][lane] = {z[t][0].z, z[t][0].w, z[t][1].z, z[t][1].w};
        }
        sync_block(SUMS_READY);
    };
    auto transpose_images = [&] {
        uint4 identity = s.identity[lane]; // read here, so that the compiler cannot move the transposing any earlier
#pragma unroll
        for (int k = 0; k < STRIPS; k++)
            for (int t = 0; t < TILES; t++)
                transpose(x[k][t].x, x[k][t].y, identity), transpose(x[k][t].z, x[k][t].w, identity);
    };
    auto update = [&](int group) { // w += dhidden^T x
        uint4 dhidden[TILES];
        for (int t = 0; t < TILES; t++) {
            uint2 first = s.dhidden[4 * group + 2 * t][lane], second = s.dhidden[4 * group + 2 * t + 1][lane];
            dhidden[t] = make_uint4(first.x, first.y, second.x, second.y);
        }
#pragma unroll
        for (int k = 0; k < STRIPS; k++) {
            for (int t = 0; t < TILES; t++) {
                mma(w[2 * k], dhidden[t], x[k][t].x, x[k][t].y);
                mma(w[2 * k + 1], dhidden[t], x[k][t].z, x[k][t].w);
            }
            load_strip(k);
        }
    };

    for (int step = 0; step < p.steps; step++) {
        for (int group = 0; group + 1 < groups; group++) {
            next = find_images<CLUSTER, TILES>(s, p, step, group + 1);
            forward(group, true);
        }
        forward(groups - 1, false); // the last group stays in registers, and the update begins with it
        sync_block(LOGITS_SENT);    // now the tensor cores are idle until the gradients come
        transpose_images();
        const uint4 *next_step = find_images<CLUSTER, TILES>(s, p, min(step + 1, p.steps - 1), 0);
        sync_block(GRADIENTS_READY);
        for (int group = groups - 1; group > 0; group--) {
            next = find_images<CLUSTER, TILES>(s, p, step, group - 1);
            update(group);
            transpose_images();
        }
        next = next_step;
        update(0);
    }
    // Without opaque(), the addresses and bounds of the first load would be kept in registers all along.
    unit = (int)opaque(unit), pixel = (int)opaque(pixel);
#pragma unroll
    for (int j = 0; j < 2 * STRIPS; j++) w1.store(unit, pixel + j / 2 * 16 + j % 2 * 2, 1 / WEIGHT_SCALE * w[j]);
}

#endif
