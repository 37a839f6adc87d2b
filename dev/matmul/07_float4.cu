// `registers_2d` loads and stores a float at a time, and it has *bank conflicts*: shared memory serves one word from
// each of its 32 banks in a cycle, and threads whose columns start 8 floats apart meet in a bank every fourth thread.
// Now accesses are *vectorized*, a float4 each, and a thread's 8 columns are two float4 half a tile apart:
//   before   0 0 1 1 2 2 ... 15 15        which thread reads each float4 of b_tile[k]
//   now      0 1 2 ... 15 0 1 2 ... 15    neighbours read neighbouring addresses, and so use every bank once
#include "quads.cuh"

constexpr int BM = 128, BN = 128, BK = 16, TM = 8, TN = 8, THREADS = BM / TM * (BN / TN);
// A transposing warp writes down the columns of a tile. With 128 floats for each k a whole column would be in one bank;
// the padding moves each k on by 4 banks, and keeps it aligned for a float4.
constexpr int PAD = 4;

// The block copies ROWS x BK elements, from (row0,k0) on, to tile[k][row].
template <int ROWS>
__device__ void load_tile(float (&tile)[BK][ROWS + PAD], Factor<float> operand, int row0, int k0) {
    constexpr int LOADS = ROWS * BK / 4 / THREADS;
    // A thread takes every THREADS-th float4 in memory order: `first`, then others `step` apart.
    Spot first = operand.piece(ROWS, BK, 4, threadIdx.x), step = operand.piece(ROWS, BK, 4, THREADS);
    int row = row0 + first.row, k = k0 + first.k;

    // Global memory to registers. All the loads come before any store, so that their latencies overlap.
    float4 loaded[LOADS];
    if (operand.has(row0 + ROWS - 1, k0 + BK - 1) && operand.aligned()) {
        for (int i = 0; i < LOADS; i++)
            loaded[i] = *(const float4 *)(operand.at(row, k) + i * operand.offset(step.row, step.k));
    } else { // at an edge, or where rows do not start on 16 bytes: a float at a time, each one checked
#pragma unroll
        for (int i = 0; i < LOADS; i++) loaded[i] = load_quad(operand, row + i * step.row, k + i * step.k);
    }

    // Registers to shared memory.
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
        Spot to = {first.row + i * step.row, first.k + i * step.k};
        if (operand.k_major) { // four k of one row, which must be transposed
            tile[to.k][to.row] = loaded[i].x, tile[to.k + 1][to.row] = loaded[i].y;
            tile[to.k + 2][to.row] = loaded[i].z, tile[to.k + 3][to.row] = loaded[i].w;
        } else { // four rows at one k, which are neighbours in the tile too
            *(float4 *)&tile[to.k][to.row] = loaded[i];
        }
    }
}

__global__ void __launch_bounds__(THREADS, 2) float4_kernel(Matmul p) {
    __shared__ __align__(16) float a_tile[BK][BM + PAD], b_tile[BK][BN + PAD];
    Corner origin = tile_corner(p, BM, BN);
    // A thread has 4 x 4 outputs at (m,n) of each quarter of the block's.
    int m = threadIdx.x / (BN / TN) * 4, n = threadIdx.x % (BN / TN) * 4;

    float sums[TM][TN] = {};
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        load_tile<BM>(a_tile, left_factor(p), origin.m, k0);
        load_tile<BN>(b_tile, right_factor(p), origin.n, k0);
        __syncthreads(); // both tiles are written before any thread reads them

#pragma unroll 8
        for (int k = 0; k < BK; k++) {
            alignas(16) float a_regs[TM], b_regs[TN]; // filled by 4 reads, where there were 16
            *(float4 *)&a_regs[0] = *(const float4 *)&a_tile[k][m];
            *(float4 *)&a_regs[4] = *(const float4 *)&a_tile[k][m + BM / 2];
            *(float4 *)&b_regs[0] = *(const float4 *)&b_tile[k][n];
            *(float4 *)&b_regs[4] = *(const float4 *)&b_tile[k][n + BN / 2];
            for (int i = 0; i < TM; i++)
                for (int j = 0; j < TN; j++) sums[i][j] += a_regs[i] * b_regs[j];
        }
        __syncthreads(); // every thread has read the tiles before the next ones overwrite them
    }
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
        for (int j = 0; j < TN; j += 4) {
            // Adding 0 is for speed. Registers have banks too, odd and even, and a float4 must be four registers in a
            // row, which would put each sum in the same bank as its b. A copy leaves the compiler free to place it.
            float4 four = make_float4(sums[i][j] + 0, sums[i][j + 1] + 0, sums[i][j + 2] + 0, sums[i][j + 3] + 0);
            store_quad(p, origin.m + m + i / 4 * (BM / 2) + i % 4, origin.n + n + j / 4 * (BN / 2), four);
        }
}

static void matmul_float4(Matmul p) { float4_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("float4", matmul_float4, 0, "16-byte accesses, no bank conflicts on reads");
