// How the shallow kernel divides its work, and what its warps share.
#ifndef FAST_RESIDENT_SHALLOW_LAYOUT_CUH
#define FAST_RESIDENT_SHALLOW_LAYOUT_CUH

#include "../../../mlpc/gpu/ptx.cuh"
#include "../../contract.cuh"
#include "../../warp.cuh"

#include <type_traits>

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
};

// What the kernel is compiled for: one or two tiles of 16 images in a pass, and so many groups of 16 classes. With
// PLAIN, SGD and ReLU are built in. Without, it calls the trainer's formulas, and has registers for one moment. In a
// cluster a step has PASSES passes, and through L2 up to so many. A NARROW block has only 8 units, and the rest are
// padding that it skips where it can: that spreads a small layer over the whole cluster.
template <int TILE_COUNT, int GROUP_COUNT, bool IS_PLAIN, bool HAS_CLUSTER, int PASS_COUNT = 1, bool IS_NARROW = false>
struct Variant {
    static const int TILES = TILE_COUNT, GROUPS = GROUP_COUNT, PASSES = PASS_COUNT, ROWS = 16 * TILES;
    static const bool PLAIN = IS_PLAIN, IN_CLUSTER = HAS_CLUSTER, NARROW = IS_NARROW;
    // Passes whose images are in a cluster's shared memory, or on their way. Four take 196 of its 227 KB, and leave
    // room for the partial sums only in fp16.
    static const int STAGES = PASSES > 1 ? 4 : 3;
    static const bool HALF_SUMS = IN_CLUSTER && PASSES > 1;
    static const bool CROWDED = PASSES > 1 && !NARROW; // short of registers
    // The plain update adds rate * gradient * image to the weights, so rate * gradient is an fp16 operand, and would
    // underflow at a small rate. Holding the weights times 256, which is exact, puts that error below an fp32 weight's
    // rounding.
    static constexpr float WEIGHT_SCALE = PLAIN ? 256 : 1;
};

// A lane holds four of a row's 16 columns, as a float4 whose element j is this column.
__device__ inline int column_of(int j) { return threadIdx.x % 4 * 2 + j % 2 + j / 2 * 8; }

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

// A variant's kernel. This folder's .cu files compile those that launch.cuh chooses from, side by side.
using Kernel = void (*)(Arguments);
template <class V>
Kernel kernel_of();

template <class V>
__device__ inline int passes_of(const Arguments &p) {
    return V::PASSES > 1 && !V::IN_CLUSTER ? p.passes : V::PASSES;
}

// The layer's number for a block's unit i. Padding is beyond the layer's end.
template <class V>
__device__ inline int unit_number(const Arguments &p, int i) {
    if (V::NARROW) return i < UNITS / 2 ? UNITS / 2 * (int)blockIdx.x + i : p.hidden;
    return UNITS * (int)blockIdx.x + i;
}

template <class V>
struct Shared {
    // Each first-layer warp's part of the hidden sums (8 images,16 units), for each 8 images. Passes alternate.
    std::conditional_t<V::HALF_SUMS, uint2, float4> sums[V::PASSES > 1 ? 2 : 1][FIRST_WARPS][2 * V::TILES][32];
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
    static const int ALL_TILES = V::IN_CLUSTER ? V::PASSES * V::TILES : 1;
    float4 partials[ALL_TILES][V::GROUPS][CLUSTER_BLOCKS][4];
    uint2 gradients[V::GROUPS][16 * ALL_TILES][4];
    uint64_t partials_ready[ALL_TILES], gradients_ready[HEAD_WARPS], images_ready[V::STAGES];
};

__device__ inline float &element(float4 &v, int j) { return j == 0 ? v.x : j == 1 ? v.y : j == 2 ? v.z : v.w; }
__device__ inline float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ inline float4 operator*(float s, float4 a) { return {s * a.x, s * a.y, s * a.z, s * a.w}; }

// (16 units,16 images) of hidden or dhidden
template <bool IN_ORDER = false>
__device__ inline uint4 left_operand(const uint2 (*halves)[32], int tile) {
    auto half = [&](int i) {
        const uint2 *from = &halves[2 * tile + i][threadIdx.x % 32];
        return IN_ORDER ? load_in_order(from) : *from;
    };
    uint2 first = half(0), second = half(1);
    return {first.x, first.y, second.x, second.y};
}

// Where a parameter is in the network, unless it is padding, which is 0.
struct Place {
    int at;
    bool exists;
};

// Four parameters and their moments. place(j) is number j's.
struct Parameters {
    float4 values, moments;

    template <class V, class Function>
    __device__ void load(const Arguments &p, Function place) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            element(values, j) = place(j).exists ? p.params[place(j).at] : 0;
            element(moments, j) = (!V::PLAIN & place(j).exists & !!p.moment) ? p.moment[place(j).at] : 0;
        }
    }
    template <class V, class Function>
    __device__ void store(const Arguments &p, Function place) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            if (place(j).exists) p.params[place(j).at] = element(values, j);
            if (!V::PLAIN & place(j).exists & !!p.moment) p.moment[place(j).at] = element(moments, j);
        }
    }

    // By the trainer's formulas. The optimizer is a constant, so that the compiler drops the others.
    template <int OPTIMIZER, int COUNT = 4>
    __device__ void step(Hyperparams h, float4 gradient) {
        h.optimizer = OPTIMIZER;
        for (int j = 0; j < COUNT; j++)
            element(values, j) =
                updated(element(values, j), h.rate,
                        direction(h, element(gradient, j), element(values, j), &element(moments, j), NULL));
    }
};

} // namespace shallow

#endif
