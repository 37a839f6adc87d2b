// Moving floats four at a time, for `float4` and the fp32 versions after it. A *quad* is four neighbours in memory.
#ifndef DEV_MATMUL_QUADS_CUH
#define DEV_MATMUL_QUADS_CUH

#include "factor.cuh"

// As much of the quad at (row,k) as exists, with no demand on its alignment.
__device__ inline float4 load_quad(Factor<float> factor, int row, int k) {
    const float *from = factor.at(row, k);
    int count = factor.run(row, k);
    return make_float4(count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                       count > 3 ? from[3] : 0);
}

__device__ inline void store_quad(const Matmul &p, int m, int n, float4 quad) {
    if (m >= p.M) return;
    float *to = p.c + (size_t)m * p.ldc + n;
    if (n + 4 <= p.N && p.ldc % 4 == 0) {
        *(float4 *)to = quad;
        return;
    }
    if (n < p.N) to[0] = quad.x;
    if (n + 1 < p.N) to[1] = quad.y;
    if (n + 2 < p.N) to[2] = quad.z;
    if (n + 3 < p.N) to[3] = quad.w;
}

// A slab in shared memory, as values[k][row]. A K-major factor is transposed on its way in, so a warp writes down the
// columns. With lines of 128 floats a whole column would be in one bank; the spare quad moves each line on by 4 banks.
template <int ROWS, int BK>
struct alignas(16) FloatSlab {
    float values[BK][ROWS + 4];

    template <int THREADS>
    __device__ void load(Factor<float> factor, int row0, int k0) {
        constexpr int QUADS = ROWS * BK / 4 / THREADS;
        float4 quads[QUADS];
        // All the loads come first, so that they wait for memory together. Away from the edges they need no checks.
        Spot first = factor.piece(ROWS, BK, 4, threadIdx.x), step = factor.piece(ROWS, BK, 4, THREADS);
        int row = row0 + first.row, k = k0 + first.k;
        if (factor.has(row0 + ROWS - 1, k0 + BK - 1) && factor.aligned()) {
            for (int i = 0; i < QUADS; i++)
                quads[i] = *(const float4 *)(factor.at(row, k) + i * factor.offset(step.row, step.k));
        } else {
#pragma unroll
            for (int i = 0; i < QUADS; i++) quads[i] = load_quad(factor, row + i * step.row, k + i * step.k);
        }
#pragma unroll
        for (int i = 0; i < QUADS; i++) {
            Spot s = {first.row + i * step.row, first.k + i * step.k};
            if (factor.k_major) {
                values[s.k][s.row] = quads[i].x, values[s.k + 1][s.row] = quads[i].y;
                values[s.k + 2][s.row] = quads[i].z, values[s.k + 3][s.row] = quads[i].w;
            } else {
                *(float4 *)&values[s.k][s.row] = quads[i];
            }
        }
    }
};

// A thread's TM x TN outputs, as 4 x 4 squares that start GAP_M rows and GAP_N columns apart. The squares of other
// threads fill the gaps.
template <int TM, int TN, int GAP_M, int GAP_N>
struct ThreadTile {
    float sums[TM][TN] = {};

    // Adds the outer product for one k. The pointers are to the thread's first row in that line of each slab.
    __device__ void add(const float *a_line, const float *b_line) {
        alignas(16) float a[TM], b[TN];
#pragma unroll
        for (int i = 0; i < TM; i += 4) *(float4 *)&a[i] = *(const float4 *)&a_line[i / 4 * GAP_M];
#pragma unroll
        for (int j = 0; j < TN; j += 4) *(float4 *)&b[j] = *(const float4 *)&b_line[j / 4 * GAP_N];
#pragma unroll
        for (int i = 0; i < TM; i++)
#pragma unroll
            for (int j = 0; j < TN; j++) sums[i][j] += a[i] * b[j];
    }

    __device__ void store(const Matmul &p, int m, int n) const {
#pragma unroll
        for (int i = 0; i < TM; i++)
#pragma unroll
            for (int j = 0; j < TN; j += 4) {
                // Registers have banks too, odd and even. A float4 must be four registers in a row, which would put
                // each sum in the same bank as its b. Adding 0 makes a copy, and leaves the compiler free to place it.
                float4 quad = make_float4(sums[i][j] + 0, sums[i][j + 1] + 0, sums[i][j + 2] + 0, sums[i][j + 3] + 0);
                store_quad(p, m + i / 4 * GAP_M + i % 4, n + j / 4 * GAP_N, quad);
            }
    }
};

// The loop of `registers_2d`, in quads: adds k = begin..end to the outputs of the thread at (m,n) of a tile.
// `end` is K, or a whole number of slabs after `begin`.
template <int BM, int BN, int BK, int THREADS, class Outputs>
__device__ void add_slabs(Outputs &outputs, const Matmul &p, Corner tile, int m, int n, int begin, int end) {
    __shared__ FloatSlab<BM, BK> a_slab;
    __shared__ FloatSlab<BN, BK> b_slab;
    for (int k0 = begin; k0 < end; k0 += BK) {
        a_slab.template load<THREADS>(left_factor(p), tile.m, k0);
        b_slab.template load<THREADS>(right_factor(p), tile.n, k0);
        __syncthreads(); // written before read
#pragma unroll 8
        for (int k = 0; k < BK; k++) outputs.add(&a_slab.values[k][m], &b_slab.values[k][n]);
        __syncthreads(); // read before overwritten
    }
}

#endif
