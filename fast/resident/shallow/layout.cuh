// How the shallow kernel divides its work, and what its warps share.
#ifndef FAST_RESIDENT_SHALLOW_LAYOUT_CUH
#define FAST_RESIDENT_SHALLOW_LAYOUT_CUH

#include "../../../mlpc/ptx.cuh"

namespace shallow {

enum {
    CLUSTER_BLOCKS = 16,
    MAX_BLOCKS = 64, // without a cluster
    MAX_PASSES = 4,  // likewise. A pass is the one or two tiles of images that the registers hold at once
    UNITS = 16,      // in a block
    FIRST_WARPS = 7,
    HEAD_WARPS = 4,
    WARPS = FIRST_WARPS + 1 + HEAD_WARPS,
    STRIPS = 7,                         // of 16 pixels, in a first-layer warp
    PIXELS = FIRST_WARPS * STRIPS * 16, // 784; smaller images are padded
    TILE_VECTORS = PIXELS * 2,          // a tile is 16 images, and a vector 16 bytes
    STAGES = 3,                         // steps whose images are at hand, or on their way
};

// What the kernel is compiled for: one or two tiles of 16 images, and so many groups of 16 classes. With PLAIN, SGD and
// ReLU are built in. Without, it calls the trainer's formulas, and has registers for one moment.
template <int TILE_COUNT, int GROUP_COUNT, bool IS_PLAIN, bool HAS_CLUSTER>
struct Variant {
    static const int TILES = TILE_COUNT, GROUPS = GROUP_COUNT, ROWS = 16 * TILES;
    static const bool PLAIN = IS_PLAIN, IN_CLUSTER = HAS_CLUSTER;
    static const int PASSES = !IN_CLUSTER && TILES == 2 ? MAX_PASSES : 1; // at most
    // The plain update adds rate * gradient * image to the weights, so rate * gradient is an fp16 operand, and would
    // underflow at a small rate. Holding the weights times 256, which is exact, puts that error below an fp32 weight's
    // rounding.
    static constexpr float WEIGHT_SCALE = PLAIN ? 256 : 1;
};

// The warps run different code, and meet at named barriers. Each tile has a SUMS_READY and a GRADIENTS_READY of its
// own, with its two heads, so that the first layer can work on one tile while the other is in the exchange.
enum Barrier { SUMS_READY = 1, GRADIENTS_READY = 3, LOGITS_SENT = 5 };
__device__ static void wait_for(Barrier barrier, int tile) { sync_warps(barrier + tile, FIRST_WARPS + 1 + 2); }
__device__ static void announce(Barrier barrier, int tile) { signal_warps(barrier + tile, FIRST_WARPS + 1 + 2); }

// A lane holds four of a row's 16 columns, as a float4 whose element j is this column.
__device__ static int column_of(int j) { return threadIdx.x % 4 * 2 + j % 2 + j / 2 * 8; }

// One image's part of the exchange through L2, in cache lines of its own.
struct alignas(128) Messages {
    uint4 partials[MAX_BLOCKS][4], gradient[4];
};

struct Arguments {
    float *params, *moment; // the whole network's; no moment under SGD
    int w1, b1, w2, b2;     // where each tensor starts in them
    int pixels, hidden, classes, activation;
    const uint4 *images; // in the order of FragmentOrder
    const int *labels;
    const Hyperparams *hyperparams;
    float *losses; // (steps,batch)
    int first_step, steps, batch, passes;
    float smoothing;
    Messages *messages; // (rows)
    unsigned long long *cycles;
};

template <class V>
__device__ static int passes_of(const Arguments &p) {
    return V::PASSES > 1 ? p.passes : 1;
}

// Writes each 16 images' 16 pixels, a left operand, as the four 8x8 blocks that ldmatrix takes. The PLAIN kernels get
// 16 bytes for each lane instead: pixels 4q to 4q + 3 of images g and g + 8. Those stand in for columns 2q, 2q + 1,
// 2q + 8 and 2q + 9, since a sum does not mind the order.
template <bool PLAIN>
struct FragmentOrder {
    Operand x;
    int cols, pixels, rows;
    __device__ void store(int row, int pixel, Four<float> v) const {
        uint32_t *fragment = (uint32_t *)x.at + 128 * ((size_t)(row / 16) * (cols / 16) + pixel / 16);
        uint2 pairs = {pack(v.at[0], v.at[1]), pack(v.at[2], v.at[3])};
        int in_lane = row % 8 * 16 + pixel % 16 + row / 8 % 2,
            in_block = pixel / 8 % 2 * 64 + row % 16 * 4 + pixel % 8 / 2;
        if (PLAIN) fragment[in_lane] = pairs.x, fragment[in_lane + 2] = pairs.y;
        else *(uint2 *)&fragment[in_block] = pairs;
    }
};

template <class V>
struct Shared {
    // Each first-layer warp's part of the hidden sums (8 images,16 units), for each 8 images. Passes alternate.
    float4 sums[V::PASSES > 1 ? 2 : 1][FIRST_WARPS][2 * V::TILES][32];
    // For each 8 images: (16 units,8 images) twice, and (8 images,16 classes). A plain dhidden is times -rate *
    // WEIGHT_SCALE.
    static const int EIGHTS = 2 * V::TILES * V::PASSES;
    uint2 hidden[EIGHTS][32], dhidden[EIGHTS][32], dlogits[V::GROUPS][EIGHTS][32];
    // The second-layer warp's parameters, in the forms that the heads use.
    uint4 w2_forward[V::GROUPS][32], w2_backward[V::GROUPS][32], identity[32];
    float4 b1[32], b2[V::GROUPS][32];
    // What the cluster's other blocks write here, and the mbarriers that count its bytes: partial logits for the image
    // that this block owns in each tile, and the logits' gradient for all images. Nobody can get a step ahead of a
    // reader, since sending the next logits needs the gradient of these; so one place for each is enough.
    float4 partials[V::TILES][V::GROUPS][CLUSTER_BLOCKS][4];
    uint2 gradients[V::GROUPS][V::ROWS][4];
    uint64_t partials_ready[V::TILES], gradients_ready[HEAD_WARPS], images_ready[STAGES];
};

__device__ static float &element(float4 &v, int j) { return j == 0 ? v.x : j == 1 ? v.y : j == 2 ? v.z : v.w; }
__device__ static float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ static float4 operator*(float s, float4 a) { return {s * a.x, s * a.y, s * a.z, s * a.w}; }

// (16 units,16 images) of hidden or dhidden
template <bool IN_ORDER = false>
__device__ static uint4 left_operand(const uint2 (*halves)[32], int tile) {
    auto half = [&](int i) {
        const uint2 *from = &halves[2 * tile + i][threadIdx.x % 32];
        return IN_ORDER ? load_in_order(from) : *from;
    };
    uint2 first = half(0), second = half(1);
    return {first.x, first.y, second.x, second.y};
}

// Four parameters and their moments. index(j) is where number j is in the network, or -1 for padding, which is 0.
struct Parameters {
    float4 values, moments;

    template <class V, class Index>
    __device__ void load(const Arguments &p, Index index) {
        for (int j = 0; j < 4; j++) {
            element(values, j) = index(j) >= 0 ? p.params[index(j)] : 0;
            element(moments, j) = !V::PLAIN && index(j) >= 0 && p.moment ? p.moment[index(j)] : 0;
        }
    }
    template <class V, class Index>
    __device__ void store(const Arguments &p, Index index) {
        for (int j = 0; j < 4; j++) {
            if (index(j) >= 0) p.params[index(j)] = element(values, j);
            if (!V::PLAIN && index(j) >= 0 && p.moment) p.moment[index(j)] = element(moments, j);
        }
    }

    // By the trainer's formulas. The optimizer is a constant, so that the compiler drops the others.
    template <int OPTIMIZER>
    __device__ void step(Hyperparams h, float4 gradient) {
        h.optimizer = OPTIMIZER;
        for (int j = 0; j < 4; j++)
            element(values, j) =
                updated(element(values, j), h.rate,
                        direction(h, element(gradient, j), element(values, j), &element(moments, j), NULL, 0));
    }
};

} // namespace shallow

#endif
