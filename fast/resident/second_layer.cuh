// The warp that holds the second layer and the biases, and fetches images.
#ifndef FAST_RESIDENT_SECOND_LAYER_CUH
#define FAST_RESIDENT_SECOND_LAYER_CUH

#include "layout.cuh"

// Each block asks for a slice of a step's images. In a cluster, every slice is delivered to all 16 blocks.
template <bool CLUSTER, int TILES>
__device__ static void fetch_images(Shared &s, const Resident &p, int step) {
    int pieces = p.groups * TILES * TILE_PIECES, lane = threadIdx.x % 32;
    const uint4 *images = p.images + step * pieces;
    if (step >= p.steps) return;
    if (!CLUSTER) {
        for (int i = 8 * (32 * blockIdx.x + lane); i < pieces; i += 8 * 32 * gridDim.x) prefetch_to_l2(images + i);
    } else if (lane == 0) {
        int stage = step % IMAGE_STAGES, slice = pieces / CLUSTER_BLOCKS, first = blockIdx.x * slice;
        mbarrier_expect(&s.images_ready[stage], 16 * pieces);
        copy_to_cluster((uint4 *)dynamic_shared + stage * pieces + first, images + first, 16 * slice,
                        &s.images_ready[stage]);
    }
    __syncwarp();
}

template <bool CLUSTER, int TILES>
__device__ static void second_layer(Shared &s, const Resident &p) {
    int lane = threadIdx.x % 32, first_unit = UNITS * blockIdx.x, groups = CLUSTER ? 1 : p.groups;
    Padded w2 = {p.w2, p.hidden, p.classes, 1, p.hidden}; // seen transposed
    float4 w[2], b1, b2;                                  // w is twice (16 units,8 classes). Only block 0's b2 counts.
    for (int h = 0; h < 2; h++) w[h] = w2.load(first_unit + lane / 4, column_of(2 * h));
    for (int j = 0; j < 4; j++) {
        element(b1, j) = first_unit + column_of(j) < p.hidden ? p.b1[first_unit + column_of(j)] : 0;
        element(b2, j) = column_of(j) < p.classes ? p.b2[column_of(j)] : -1e30f; // no softmax will notice such a class
    }
    for (int step = 0; step < IMAGE_STAGES - 1; step++) fetch_images<CLUSTER, TILES>(s, p, step);

    for (int step = 0; step < p.steps; step++) {
        uint4 operand = {pack(w[0].x, w[0].y), pack(w[0].z, w[0].w), pack(w[1].x, w[1].y), pack(w[1].z, w[1].w)};
        s.w2_backward[lane] = operand;
        transpose(operand.x, operand.y);
        transpose(operand.z, operand.w);
        s.w2_forward[lane] = operand, s.b1[lane] = b1, s.b2[lane] = blockIdx.x == 0 ? b2 : float4{};
        float rate = -p.hyperparams[step].rate * p.hyperparams[step].per_image;
        for (int group = 0; group < groups; group++) sync_block(SUMS_READY);
        sync_block(LOGITS_SENT);
        // Refill the previous step's stage: that step's gradients came, so every block has left it. Images that are
        // asked for once the partials are in arrive after the exchange, and do not get in its way.
        if (CLUSTER) mbarrier_wait(&s.partials_ready[0], step);
        fetch_images<CLUSTER, TILES>(s, p, step + IMAGE_STAGES - 1);
        sync_block(GRADIENTS_READY);

        // The second layer's gradient is hidden * dlogits, and a row of ones sums a gradient over the images.
        const uint32_t one = pack(1, 1);
        const uint4 ones = {one, one, one, one};
        float4 dw[2] = {}, db1[2] = {}, db2[2] = {};
#pragma unroll TILES
        for (int i = 0; i < 2 * TILES * groups; i += 2) {
            uint2 h0 = s.hidden[i][lane], dh0 = s.dhidden[i][lane], d0 = s.dlogits[i][lane];
            uint2 h1 = s.hidden[i + 1][lane], dh1 = s.dhidden[i + 1][lane], d1 = s.dlogits[i + 1][lane];
            transpose(d0.x, d1.x);
            transpose(d0.y, d1.y);
            mma(dw[0], {h0.x, h0.y, h1.x, h1.y}, d0.x, d1.x);
            mma(dw[1], {h0.x, h0.y, h1.x, h1.y}, d0.y, d1.y);
            mma(db1[0], ones, dh0.x, dh1.x);
            mma(db1[1], ones, dh0.y, dh1.y);
            mma(db2[0], ones, d0.x, d1.x);
            mma(db2[1], ones, d0.y, d1.y);
        }
        for (int h = 0; h < 2; h++) w[h] = w[h] + rate * dw[h];
        b1 = b1 + 1 / WEIGHT_SCALE * float4{db1[0].x, db1[0].y, db1[1].x, db1[1].y};
        b2 = b2 + rate * float4{db2[0].x, db2[0].y, db2[1].x, db2[1].y};
    }

    for (int h = 0; h < 2; h++) w2.store(first_unit + lane / 4, column_of(2 * h), w[h]);
    for (int j = 0; j < 4; j++) {
        if (lane < 4 && first_unit + column_of(j) < p.hidden) p.b1[first_unit + column_of(j)] = element(b1, j);
        if (lane < 4 && blockIdx.x == 0 && column_of(j) < p.classes) p.b2[column_of(j)] = element(b2, j);
    }
}

#endif
