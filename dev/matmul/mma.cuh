// The tensor cores' own instructions, ldmatrix and mma.sync (sm_80 and newer), for a warp's WM x WN outputs.
//
// Both deal in 8 x 8 matrices, of which lane l holds the pair in row l / 4, at columns 2 (l % 4) and 2 (l % 4) + 1.
#ifndef DEV_MATMUL_MMA_CUH
#define DEV_MATMUL_MMA_CUH

#include "tensor_slab.cuh"

// Loads the 16 x 16 values at (row,k) of a tile as four 8 x 8 matrices:   0 2   (rows down, k across)
// Lane l gives the address of stored row l % 8 of matrix l / 8.            1 3
template <class Tile>
__device__ void load_matrices(unsigned (&to)[4], Tile &tile, int row, int k) {
    int line = threadIdx.x % 8, matrix = threadIdx.x % 32 / 8;
    row += matrix % 2 * 8, k += matrix / 2 * 8;
    unsigned address = __cvta_generic_to_shared(Tile::K_MAJOR ? tile.at(row + line, k) : tile.at(row, k + line));
#define LDMATRIX(transpose)                                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" transpose ".shared.b16 {%0,%1,%2,%3}, [%4];"                          \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])                                                  \
                 : "r"(address)                                                                                        \
                 : "memory")
    if (Tile::K_MAJOR) LDMATRIX("");
    else LDMATRIX(".trans");
#undef LDMATRIX
}

// sums (16,8) += a (16,16) * b (8,16)^T. sums[0] and sums[1] are the upper and the lower 8 x 8.
template <Precision P>
__device__ void mma_16x8([[maybe_unused]] float2 (&sums)[2], [[maybe_unused]] const unsigned (&a)[4],
                         [[maybe_unused]] unsigned b0, [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
#define MMA(type)                                                                                                      \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "          \
        "{%0,%1,%2,%3};"                                                                                               \
        : "+f"(sums[0].x), "+f"(sums[0].y), "+f"(sums[1].x), "+f"(sums[1].y)                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if (P == FP16) MMA("f16");
    else MMA("bf16");
#undef MMA
#endif
}

template <int WM, int WN>
struct MmaTile {
    float2 sums[WM / 16][WN / 8][2] = {};

    // Adds DEPTH values of k from k0 on, for the outputs that start at (m,n) of the block's tile.
    template <Precision P, int DEPTH, class Stage>
    __device__ void add(Stage &stage, int m, int n, int k0) {
#pragma unroll
        for (int k = 0; k < DEPTH; k += 16) {
            unsigned a[WM / 16][4], b[WN / 16][4];
            for (int i = 0; i < WM / 16; i++) load_matrices(a[i], stage.a, m + 16 * i, k0 + k);
            for (int j = 0; j < WN / 16; j++) load_matrices(b[j], stage.b, n + 16 * j, k0 + k);
            for (int i = 0; i < WM / 16; i++)
                for (int j = 0; j < WN / 8; j++) mma_16x8<P>(sums[i][j], a[i], b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
        }
    }

    // Calls visit(m, n, pair) for each pair of neighbouring outputs that this lane holds.
    template <class Visit>
    __device__ void for_each_pair(Visit visit) const {
        int lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < WM / 8; i++)
#pragma unroll
            for (int j = 0; j < WN / 8; j++) visit(8 * i + lane / 4, 8 * j + lane % 4 * 2, sums[i / 2][j][i % 2]);
    }
};

#endif
