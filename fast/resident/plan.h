// How the resident kernel spreads a network over the GPU. Every weight matrix is cut into tiles, one to a block, and a
// few more blocks, the heads, take 8 of the batch's images each. A bias is the weight of one more input, which is
// always 1.
//
// Matrices are cut into slices of 32 columns, and a slice into pieces of 8 rows. A piece of fp16 is 16 bytes a lane.
#ifndef FAST_RESIDENT_PLAN_H
#define FAST_RESIDENT_PLAN_H

#include "../../mlpc/model/model.h"

enum {
    RESIDENT_THREADS = 256,
    RESIDENT_WARPS = RESIDENT_THREADS / 32,
    SLICE = 32,
    PIECE_BYTES = 8 * SLICE * 2,
    // A warp holds the weights of 16 units for so many slices: with two moments, 144 registers a thread.
    MAX_WARP_SLICES = 3,
    MAX_TILE_SQUARES = RESIDENT_WARPS / 2 * MAX_WARP_SLICES, // of 32x32 weights
    LOADS_IN_FLIGHT = 8, // of a thread that receives; a head has room for twice as many
    MAX_RESIDENT_CLASSES = 64,
    HYPERPARAMS_BYTES = 256,
};

// One layer's tiles.
typedef struct {
    int units, inputs;             // a tile's, in slices
    int unit_splits, input_splits; // tiles down and across the matrix
} Tiling;

typedef struct {
    Tiling tilings[MAX_LAYERS];
    int blocks, shared_bytes;
    double cycles; // a step, as estimated
} Plan;

// What a plan is for.
typedef struct {
    Shape shape;
    int rows, moments; // rows: the batch, padded to a multiple of 16
    int most_blocks, most_shared_bytes;
} Problem;

HOST_DEVICE static inline int unit_slices(const Shape *shape, int l) { return ceil_div(shape->width[l + 1], SLICE); }
HOST_DEVICE static inline int input_slices(const Shape *shape, int l) { return ceil_div(shape->width[l] + 1, SLICE); }
HOST_DEVICE static inline int class_pieces(const Shape *shape) { return 2 * ceil_div(shape->width[shape->layers], 16); }
HOST_DEVICE static inline int tile_count(Tiling t) { return t.unit_splits * t.input_splits; }
HOST_DEVICE static inline int warp_slices(Tiling t) { return ceil_div(t.inputs, RESIDENT_WARPS / 2 / t.units); }

// How many rows of a product a warp takes at once. With 32 it reads a third less, if that leaves no warp idle.
HOST_DEVICE static inline int rows_at_once(int rows, int slices) {
    return rows % 32 == 0 && rows * slices >= 32 * RESIDENT_WARPS ? 32 : 16;
}

// How many blocks add their parts to each element of layer l's dz.
HOST_DEVICE static inline int gradient_parts(const Tiling *tilings, int layers, int l) {
    return l + 2 < layers ? tilings[l + 1].unit_splits : 1;
}

// These two follow the arrays of run_tile() and run_head().
static inline int tile_shared_bytes(const Problem *p, Tiling t, int l) {
    int copies = l + 1 < p->shape.layers ? 2 : 1;
    return HYPERPARAMS_BYTES + PIECE_BYTES * (4 * t.units * t.inputs + p->rows / 8 * (t.units + copies * t.inputs));
}

static inline int head_shared_bytes(const Shape *shape) {
    int weights = round_up(input_slices(shape, shape->layers - 1), RESIDENT_WARPS) * class_pieces(shape);
    int sums = round_up(unit_slices(shape, shape->layers - 2), RESIDENT_WARPS);
    return PIECE_BYTES * (weights + sums + RESIDENT_WARPS * class_pieces(shape) / 2);
}

#endif
