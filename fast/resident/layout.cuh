// How the resident kernel divides its work, and what its warps share.
#ifndef FAST_RESIDENT_LAYOUT_CUH
#define FAST_RESIDENT_LAYOUT_CUH

#include "../../mlpc/ptx.cuh"

enum {
    UNITS = 16,
    FIRST_WARPS = 7,
    HEAD_WARPS = 4,
    RESIDENT_WARPS = FIRST_WARPS + 1 + HEAD_WARPS,
    STRIPS = 7,                                  // of 16 pixels, in a first-layer warp
    RESIDENT_PIXELS = FIRST_WARPS * STRIPS * 16, // 784; smaller images are padded
    TILE_PIECES = RESIDENT_PIXELS * 2,           // a tile is 16 images, and a piece 16 bytes
    MAX_GROUPS = 4,                              // a group is the one or two tiles that fit in registers at once
    MAX_BLOCKS = 64,
    CLUSTER_BLOCKS = 16,
    IMAGE_STAGES = 3,
};

// The warps run different code, and synchronize at three barriers in each step.
enum Barrier { SUMS_READY = 1, LOGITS_SENT, GRADIENTS_READY };
__device__ static void sync_block(Barrier barrier) { sync_warps(barrier, RESIDENT_WARPS); }

// The update adds rate * gradient * image to the weights, so rate * gradient is an fp16 operand, and would underflow at
// a small rate. Holding the weights times 256, which is exact, puts that error below the rounding of an fp32 weight.
const float WEIGHT_SCALE = 256;

// A lane holds four of a row's 16 columns, as a float4 whose element j is this column.
__device__ static int column_of(int j) { return threadIdx.x % 4 * 2 + j % 2 + j / 2 * 8; }

// An image's partial logits and their gradient, in L2.
struct alignas(128) ExchangeSlot {
    uint4 partials[MAX_BLOCKS][4], gradient[4];
};

struct Resident {
    float *w1, *b1, *w2, *b2;
    int pixels, hidden, classes;
    const uint4 *images; // from gather_kernel
    const int *labels;
    const Hyperparams *hyperparams;
    float *losses; // (steps,batch)
    int first_step, steps, batch, groups;
    float smoothing;
    ExchangeSlot *slots;
    long long *cycles;
};

struct Shared {
    // Each first-layer warp's part of the hidden sums (8 images,16 units), for each head warp. Groups alternate.
    float4 sums[2][FIRST_WARPS][HEAD_WARPS][32];
    // For each 8 images: (16 units,8 images) twice, the second times -rate * WEIGHT_SCALE; and (8 images,16 classes).
    uint2 hidden[4 * MAX_GROUPS][32], dhidden[4 * MAX_GROUPS][32], dlogits[4 * MAX_GROUPS][32];
    // The second-layer warp's parameters, in the forms that the heads use.
    uint4 w2_forward[32], w2_backward[32], identity[32];
    float4 b1[32], b2[32];
    // In a cluster: the fragments for the two images that this block owns, and the gradients for all images.
    float4 partials[2][CLUSTER_BLOCKS][4], gradients[32][4];
    uint64_t partials_ready[2], gradients_ready[HEAD_WARPS], images_ready[IMAGE_STAGES];
};

__device__ static float &element(float4 &v, int j) { return (&v.x)[j]; }
__device__ static float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ static float4 operator*(float s, float4 a) { return {s * a.x, s * a.y, s * a.z, s * a.w}; }

// Moves a lane's part of a 16x8 tile, from (row,col), to or from a matrix that may be smaller than the tiles. What lies
// outside is 0, and stays 0 in training.
struct Padded {
    float *at;
    int rows, cols, row_step, col_step;

    __device__ bool has(int row, int col, int j) const { return row + j / 2 * 8 < rows && col + j % 2 < cols; }
    __device__ int index(int row, int col, int j) const {
        return (row + j / 2 * 8) * row_step + (col + j % 2) * col_step;
    }
    __device__ float4 load(int row, int col) const {
        float4 v = {};
        for (int j = 0; j < 4; j++)
            if (has(row, col, j)) element(v, j) = at[index(row, col, j)];
        return v;
    }
    __device__ void store(int row, int col, float4 v) const {
        for (int j = 0; j < 4; j++)
            if (has(row, col, j)) at[index(row, col, j)] = element(v, j);
    }
};

#endif
