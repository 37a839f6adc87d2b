// A launch of products: what to multiply, how it is cut into tiles, and what becomes of the sums.
#ifndef FAST_LAYERS_PRODUCT_CUH
#define FAST_LAYERS_PRODUCT_CUH

#include "../../mlpc/gpu/device.cuh"
#include "../../mlpc/gpu/operand.cuh"
#include "../contract.cuh"
#include "../warp.cuh"

// A kernel starts while the one before it is still running. This is when a product must wait for that one to end.
enum Wait { BEFORE_LOADING, BEFORE_STORING, NEVER };

// The sums (M,N) of a and b over K, as in a Matmul. Unless `c` asks for the sums themselves, the layout decides:
//   FORWARD           out = activation(sums + bias), and `slopes` gets its derivative
//   INPUT_GRADIENT    out = sums * slopes
//   WEIGHT_GRADIENT   the optimizer moves `weights` and `biases`, and out = the new weights
// `out` and `slopes` are in the operands' precision, with room for whole fours at the end of a row.
// With K = 0, another kernel has made the sums, and `a` holds them. A launch has only such products, or none.
struct Product {
    Operand a, b;
    int M, N, K;
    Operand out, slopes, c;
    const float *bias;             // (N), which `c` gets too
    float *weights[3], *biases[3]; // (M,inputs) and (M): the parameters, and such moments as the optimizer keeps
    int inputs;
    Wait waits;
    unsigned first_tile, across, reciprocal; // tiles before it and in a row, and 2^31 / across
};

// A bias is a weight whose input is always 1. So each layer's input has a column of ones after its last 16 bytes, and
// that column of the weight gradient is the bias gradient.
HOST_DEVICE inline int ones_column(int inputs) { return (inputs + 7) / 8 * 8; }

// A block makes rows x cols sums, over `length` of K, which is in `splits` parts. It loads `stages` slices ahead.
struct Tiling {
    bool wgmma;
    int rows, cols, splits, length, stages;
    bool alone; // a block has its SM to itself
};

const int MAX_PRODUCTS = 6, MAX_HEAD_CLASSES = 64;
const int MAX_SPLIT_TILES = 256, MAX_SPLIT_SUMS = 1 << 21;

// Only weight gradients come more than one to a launch.
struct Products {
    Layout layout;
    Precision precision;
    Tiling tiling;
    int count, tiles;
    const Hyperparams *hyperparams;
    bool relu;       // plain ReLU, whose output shows its slope, and so stands for `slopes`
    bool overlapped; // the next launch has work for the SMs that this one leaves idle
    int activation, layer;
    float *split_sums;  // (MAX_SPLIT_SUMS), or NULL if K may not be split
    unsigned *arrivals; // (MAX_SPLIT_TILES), zero between launches
    // With `classes`, each tile of a FORWARD product goes on through the last layer, and makes its part of the logits.
    int classes, last_weights_at; // where in shared memory
    Operand last_weights;
    float *logit_parts; // (boxes across, M and classes rounded up to 16)
    Product at[MAX_PRODUCTS];
};

void launch_small(Products g, cudaStream_t stream);     // matmul_small.cu, on any GPU
void launch_large(Products g, cudaStream_t stream);     // matmul_large.cu, by wgmma
void launch_epilogue(Products *g, cudaStream_t stream); // epilogue_alone.cuh, with K = 0

inline Products products_of(Matmul p) {
    Products g = {p.layout, p.precision, {}, 1};
    g.at[0] = {{(void *)p.a, p.lda, p.precision}, {(void *)p.b, p.ldb, p.precision}, p.M, p.N, p.K};
    g.at[0].c = as_fp32(p.c, p.ldc);
    return g;
}

// A block's tile: its product, its corner, and its part of K.
struct Tile {
    int index, m, n, k, end;
};

template <Layout LAYOUT>
__device__ Tile find_tile(const Products &g) {
    int index = 0;
    for (int i = 1; i < MAX_PRODUCTS && LAYOUT == WEIGHT_GRADIENT; i++) index += blockIdx.x >= g.at[i].first_tile;
    const Product &p = g.at[index];
    int number = blockIdx.x - p.first_tile, down = __umulhi(2 * number, p.reciprocal), k = blockIdx.y * g.tiling.length;
    int across = number - down * p.across;
    return {index, down * g.tiling.rows, across * g.tiling.cols, k, min(p.K, k + g.tiling.length)};
}

#endif
