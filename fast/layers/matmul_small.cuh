// matmul=fused: the small products of a training step, on tensor cores, with an epilogue.
#ifndef FAST_LAYERS_MATMUL_SMALL_CUH
#define FAST_LAYERS_MATMUL_SMALL_CUH

#include "../../mlpc/ptx.cuh"
#include "epilogue.cuh"

#include <cuda_pipeline.h>

// Starts copying the (ROWS,COLS) tile at (row,col) of a (rows,cols) matrix, 16 bytes a thread. Beyond the matrix's
// edges the tile is 0, which adds nothing to a sum.
template <int ROWS, int COLS, class T, int LD>
__device__ static void start_tile(T (*tile)[LD], const T *matrix, int ld, int row, int col, int rows, int cols) {
    const int PIECE = 16 / sizeof(T);
    static_assert(ROWS * COLS == PIECE * BLOCK);
    int i = threadIdx.x / (COLS / PIECE), j = threadIdx.x % (COLS / PIECE) * PIECE;
    const T *from = matrix + ((size_t)i * ld + j) + ((size_t)row * ld + col);
    start_copy(&tile[i][j], from, row + i < rows ? cols - col - j : 0, sizeof(T) == 2 || ld % PIECE == 0);
}

template <Precision P>
using Element = std::conditional_t<P == FP16, __half, std::conditional_t<P == BF16, __nv_bfloat16, float>>;

// One warp's 16x16 sums, half a row to a lane. add() takes 32 bytes of K from tiles in shared memory.
template <Precision P, Layout LAYOUT>
struct PlainSums {
    float sums[8] = {};

    __device__ void store(float *to) {
        for (int j = 0; j < 8; j++) to[threadIdx.x % 32 * 8 + j] = sums[j];
    }
    __device__ void add(const Element<P> *a, int lda, const Element<P> *b, int ldb) {
        int m = threadIdx.x % 32 / 2, n = threadIdx.x % 2 * 8;
        for (int k = 0; k < 32 / (int)sizeof *a; k++)
            for (int j = 0; j < 8; j++)
                sums[j] += (float)a[LAYOUT == WEIGHT_GRADIENT ? k * lda + m : m * lda + k] *
                           (float)b[LAYOUT == FORWARD ? (n + j) * ldb + k : k * ldb + n + j];
    }
};

// The same on the tensor cores, where it is one instruction.
template <Precision P, Layout LAYOUT>
struct TensorSums {
    static const int DEPTH = 32 / sizeof(Element<P>);
    template <class Use, bool BY_COLUMNS>
    using Fragment = wmma::fragment<Use, 16, 16, DEPTH, std::conditional_t<P == TF32, Tf32, Element<P>>,
                                    std::conditional_t<BY_COLUMNS, wmma::col_major, wmma::row_major>>;
    wmma::fragment<wmma::accumulator, 16, 16, DEPTH, float> sums;

    __device__ TensorSums() { wmma::fill_fragment(sums, 0); }
    __device__ void store(float *to) { wmma::store_matrix_sync(to, sums, 16, wmma::mem_row_major); }
    __device__ void add(const Element<P> *a, int lda, const Element<P> *b, int ldb) {
        Fragment<wmma::matrix_a, LAYOUT == WEIGHT_GRADIENT> left;
        Fragment<wmma::matrix_b, LAYOUT == FORWARD> right;
        wmma::load_matrix_sync(left, a, lda);
        wmma::load_matrix_sync(right, b, ldb);
        if constexpr (P == TF32) { // the tensor cores alone would cut the extra bits off
            for (float &x : left.x) x = round_to_tf32(x);
            for (float &x : right.x) x = round_to_tf32(x);
        }
        wmma::mma_sync(sums, left, right, sums);
    }
};

// A slice is as much of K as the block copies with one instruction a thread. A stage is the slices that fit in shared
// memory: 784 16-bit inputs do, so the first layer waits for memory only once. Rows are padded against bank conflicts.
template <class T, Layout LAYOUT, int SIZE>
struct Stage {
    static const bool A_BY_K = LAYOUT == WEIGHT_GRADIENT,
                      B_BY_K = LAYOUT != FORWARD; // whether k numbers the stored rows
    static const int PIECE = 16 / sizeof(T), SLICE = PIECE * BLOCK / SIZE,
                     SLICES = LAYOUT == FORWARD && SIZE == 16 ? 7 : 4;
    static const int LDA = (A_BY_K ? SIZE : SLICE) + PIECE, LDB = (B_BY_K ? SIZE : SLICE) + PIECE;
    T a[SLICES][A_BY_K ? SLICE : SIZE][LDA], b[SLICES][B_BY_K ? SLICE : SIZE][LDB];
};

// The blocks that an SM must have room for, where 0 leaves it to ptxas. On sm_120 that would spill the fp32 kernels of
// SIZE 16 to fit four, though there are never many of them.
template <Precision P, int SIZE>
#if __CUDA_ARCH__ >= 1200
constexpr int SMALL_BLOCKS_PER_SM = (P == FP32 && SIZE == 16) ? 2 : 0;
#else
constexpr int SMALL_BLOCKS_PER_SM = 0;
#endif

// A training step's products are small, and what they lack is threads. So a block makes only a SIZE x SIZE piece of c,
// each warp makes 16x16 of that, and the warps that are left over split K among them: 8 ways for SIZE 16, 2 for 32.
template <Precision P, Layout LAYOUT, int SIZE>
__global__ static void __launch_bounds__(BLOCK, (SMALL_BLOCKS_PER_SM<P, SIZE>)) small_kernel(Matmul p, Epilogue e) {
    using T = Element<P>;
    using C = Stage<T, LAYOUT, SIZE>;
    const int DEPTH = 2 * C::PIECE, SIDE = SIZE / 16, SPLIT = BLOCK / 32 / (SIDE * SIDE);
    C &c = *(C *)dynamic_shared;
    int m0 = blockIdx.x * SIZE, n0 = blockIdx.y * SIZE, warp = threadIdx.x / 32;
    int m = warp % SIDE * 16, n = warp / SIDE % SIDE * 16, share = warp / (SIDE * SIDE);
    int row = threadIdx.x / (SIZE / 4), col = threadIdx.x % (SIZE / 4) * 4; // this thread finishes four sums from here
    int count = row < SIZE && m0 + row < p.M ? p.N - n0 - col : 0;
    bool by_ones = C::A_BY_K && n0 >= p.N;
    for (int k = threadIdx.x; by_ones && k < C::SLICES * C::SLICE; k += BLOCK) // column 0 is the only one that is used
        c.b[k / C::SLICE][k % C::SLICE][0] = T(1.0f);

    wait_for_previous_kernel();
    Inputs4 loaded = count > 0 ? begin4(e, m0 + row, n0 + col, count) : Inputs4{};
    Hyperparams h = e.hyperparams ? *e.hyperparams : Hyperparams{};
    std::conditional_t<has_tensor_cores(P), TensorSums<P, LAYOUT>, PlainSums<P, LAYOUT>> sums;
    for (int first = 0; first < p.K; first += C::SLICES * C::SLICE) {
#pragma unroll
        for (int s = 0; s < C::SLICES; s++) {
            int k0 = first + s * C::SLICE;
            if (k0 >= p.K) break;
            if constexpr (C::A_BY_K) start_tile<C::SLICE, SIZE>(c.a[s], (const T *)p.a, p.lda, k0, m0, p.K, p.M);
            else start_tile<SIZE, C::SLICE>(c.a[s], (const T *)p.a, p.lda, m0, k0, p.M, p.K);
            if constexpr (!C::B_BY_K) start_tile<SIZE, C::SLICE>(c.b[s], (const T *)p.b, p.ldb, n0, k0, p.N, p.K);
            else if (!by_ones) start_tile<C::SLICE, SIZE>(c.b[s], (const T *)p.b, p.ldb, k0, n0, p.K, p.N);
        }
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads(); // every thread's copies are in
#pragma unroll 2
        for (int at = share * DEPTH; at < min(C::SLICES * C::SLICE, p.K - first); at += SPLIT * DEPTH) {
            unsigned s = (unsigned)at / C::SLICE, k = (unsigned)at % C::SLICE;
            sums.add(C::A_BY_K ? &c.a[s][k][m] : &c.a[s][m][k], C::LDA, C::B_BY_K ? &c.b[s][k][n] : &c.b[s][n][k],
                     C::LDB);
        }
        __syncthreads(); // every warp is done with the stage
    }

    float(*partial)[16 * 16] = (float(*)[16 * 16]) dynamic_shared;
    sums.store(partial[warp]);
    __syncthreads(); // the sums are in
    if (row >= SIZE) return;
    Four<float> total = {};
    for (int s = 0; s < SPLIT; s++) {
        Four<float> part = *(Four<float> *)&partial[(s * SIDE + col / 16) * SIDE + row / 16][row % 16 * 16 + col % 16];
        for (int j = 0; j < 4; j++) total.at[j] += part.at[j];
    }
    if (count > 0) finish4<LAYOUT>(e, h, loaded, total, m0 + row, n0 + col, count);
    else if (by_ones && col == 0 && m0 + row < p.M) finish_bias(e, h, total.at[0], m0 + row);
}

template <Precision P, Layout LAYOUT, int SIZE>
static void launch_tiles(Matmul p, Epilogue e) {
    dim3 grid(ceil_div(p.M, SIZE), ceil_div(p.N, SIZE) + (e.kind == Epilogue::OPTIMIZE));
    size_t bytes = sizeof(Stage<Element<P>, LAYOUT, SIZE>);
    launch_early(small_kernel<P, LAYOUT, SIZE>, grid, BLOCK, bytes, p.stream, p, e);
}

template <Precision P, Layout LAYOUT>
static void launch_matmul(Matmul p) {
    bool few_and_long = p.K > 64 && ceil_div(p.M, 32) * ceil_div(p.N, 32) < 64;
    (few_and_long ? launch_tiles<P, LAYOUT, 16> : launch_tiles<P, LAYOUT, 32>)(p, epilogue_of(p));
}

template <Precision P>
static void launch_matmul(Matmul p) {
    if (p.layout == FORWARD) launch_matmul<P, FORWARD>(p);
    else if (p.layout == INPUT_GRADIENT) launch_matmul<P, INPUT_GRADIENT>(p);
    else launch_matmul<P, WEIGHT_GRADIENT>(p);
}

static void matmul_fused(Matmul p) {
    void (*const by_precision[])(Matmul) = {launch_matmul<FP32>, launch_matmul<TF32>, launch_matmul<FP16>,
                                            launch_matmul<BF16>};
    by_precision[p.precision](p);
}
VERSION("fused", matmul_fused, IS_DEFAULT | FUSED | TAKES_ALL, "small tiles, K split among warps, and an epilogue");

#endif
