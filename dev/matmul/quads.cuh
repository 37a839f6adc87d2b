// Vectorized fp32 accesses at the edges of a matrix, and the parts of `float4` that the versions after it reuse.
#ifndef DEV_MATMUL_QUADS_CUH
#define DEV_MATMUL_QUADS_CUH

#include "factor.cuh"

// The four neighbours in memory from (row,k) on, at any alignment. Those beyond the edge are 0.
__device__ inline float4 load_quad(Factor<float> operand, int row, int k) {
    const float *from = operand.at(row, k);
    int count = operand.run(row, k);
    return make_float4(count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0,
                       count > 3 ? from[3] : 0);
}

// Stores c[m][n..n+3]: as one float4 if all four exist and are aligned, or else singly.
__device__ inline void store_quad(const Matmul &p, int m, int n, float4 four) {
    if (m >= p.M) return;
    float *to = p.c + (size_t)m * p.ldc + n;
    if (n + 4 <= p.N && p.ldc % 4 == 0) {
        *(float4 *)to = four;
        return;
    }
    if (n < p.N) to[0] = four.x;
    if (n + 1 < p.N) to[1] = four.y;
    if (n + 2 < p.N) to[2] = four.z;
    if (n + 3 < p.N) to[3] = four.w;
}

// An operand's tile in shared memory, as values[k][row]. 07_float4.cu explains the padding, and load() as load_tile().
template <int ROWS, int BK>
struct alignas(16) FloatSlab {
    float values[BK][ROWS + 4];

    template <int THREADS>
    __device__ void load(Factor<float> operand, int row0, int k0) {
        constexpr int LOADS = ROWS * BK / 4 / THREADS;
        float4 loaded[LOADS];
        Spot first = operand.piece(ROWS, BK, 4, threadIdx.x), step = operand.piece(ROWS, BK, 4, THREADS);
        int row = row0 + first.row, k = k0 + first.k;
        if (operand.has(row0 + ROWS - 1, k0 + BK - 1) && operand.aligned()) {
            for (int i = 0; i < LOADS; i++)
                loaded[i] = *(const float4 *)(operand.at(row, k) + i * operand.offset(step.row, step.k));
        } else {
#pragma unroll
            for (int i = 0; i < LOADS; i++) loaded[i] = load_quad(operand, row + i * step.row, k + i * step.k);
        }
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            Spot s = {first.row + i * step.row, first.k + i * step.k};
            if (operand.k_major) {
                values[s.k][s.row] = loaded[i].x, values[s.k + 1][s.row] = loaded[i].y;
                values[s.k + 2][s.row] = loaded[i].z, values[s.k + 3][s.row] = loaded[i].w;
            } else {
                *(float4 *)&values[s.k][s.row] = loaded[i];
            }
        }
    }
};

// A thread's TM x TN outputs, as groups of 4 x 4 that start GAP_M rows and GAP_N columns apart. Other threads' groups
// fill the gaps.
template <int TM, int TN, int GAP_M, int GAP_N>
struct ThreadTile {
    float sums[TM][TN] = {};

    // Adds the outer product for one k. The pointers are to the thread's first row at that k of each tile.
    __device__ void add(const float *a_at_k, const float *b_at_k) {
        alignas(16) float a[TM], b[TN];
#pragma unroll
        for (int i = 0; i < TM; i += 4) *(float4 *)&a[i] = *(const float4 *)&a_at_k[i / 4 * GAP_M];
#pragma unroll
        for (int j = 0; j < TN; j += 4) *(float4 *)&b[j] = *(const float4 *)&b_at_k[j / 4 * GAP_N];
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
                // Adding 0 keeps the sums clear of register bank conflicts, as in `float4`.
                float4 four = make_float4(sums[i][j] + 0, sums[i][j + 1] + 0, sums[i][j + 2] + 0, sums[i][j + 3] + 0);
                store_quad(p, m + i / 4 * GAP_M + i % 4, n + j / 4 * GAP_N, four);
            }
    }
};

// The main loop of `float4`: adds k = begin..end to the outputs of the thread at (m,n) of a tile.
// `end` is K, or a multiple of BK after `begin`.
template <int BM, int BN, int BK, int THREADS, class Outputs>
__device__ void add_slabs(Outputs &outputs, const Matmul &p, Corner origin, int m, int n, int begin, int end) {
    __shared__ FloatSlab<BM, BK> a_tile;
    __shared__ FloatSlab<BN, BK> b_tile;
    for (int k0 = begin; k0 < end; k0 += BK) {
        a_tile.template load<THREADS>(left_factor(p), origin.m, k0);
        b_tile.template load<THREADS>(right_factor(p), origin.n, k0);
        __syncthreads(); // written before read
#pragma unroll 8
        for (int k = 0; k < BK; k++) outputs.add(&a_tile.values[k][m], &b_tile.values[k][n]);
        __syncthreads(); // read before overwritten
    }
}

#endif
