// Shared-memory tiles for the tensor cores. These can transpose as they read, so a tile keeps the order it has in
// global memory and is copied 16 bytes at a time in every layout.
#ifndef DEV_MATMUL_TENSOR_SLAB_CUH
#define DEV_MATMUL_TENSOR_SLAB_CUH

#include "cp_async.cuh"

template <class T, bool IS_K_MAJOR, int ROWS, int BK>
struct alignas(32) TensorSlab {
    static constexpr bool K_MAJOR = IS_K_MAJOR;
    static constexpr int WIDTH = 16 / sizeof(T), PIECES = ROWS * BK / WIDTH;
    // A fragment is read as 16 bytes from each of 8 stored rows. Padding each by 16 bytes spreads them over all banks.
    static constexpr int STRIDE = (K_MAJOR ? BK : ROWS) + WIDTH;
    T values[(K_MAJOR ? ROWS : BK) * STRIDE];

    __device__ T *at(int row, int k) { return values + (K_MAJOR ? row * STRIDE + k : k * STRIDE + row); }

    // Starts to fill the tile. The operand must be aligned, as 16-bit ones always are.
    template <int THREADS>
    __device__ void start(Factor<T> operand, int row0, int k0) {
        Spot first = operand.piece(ROWS, BK, WIDTH, threadIdx.x), step = operand.piece(ROWS, BK, WIDTH, THREADS);
        int row = row0 + first.row, k = k0 + first.k;
        int bytes = sizeof(T) * min_int(operand.run(row, k), WIDTH); // the same in each of the thread's copies
#pragma unroll
        for (int i = 0; i < PIECES / THREADS; i++)
            start_copy<16>(at(first.row + i * step.row, first.k + i * step.k),
                           operand.at(row, k) + i * operand.offset(step.row, step.k),
                           operand.has(row + i * step.row, k + i * step.k) ? bytes : 0);
    }
};

// One stage of the pipeline: the tiles of both operands for BK values of k.
template <Layout L, class T, int BM, int BN, int BK>
struct TensorStage {
    TensorSlab<T, L != WEIGHT_GRADIENT, BM, BK> a;
    TensorSlab<T, L == FORWARD, BN, BK> b;
};

// The pipeline of `interleaved`, for tensor cores. They finish a stage sooner than memory can deliver the next, so
// STAGES - 1 stages are in flight at any time. Calls multiply(stage) for each BK values of k in turn.
template <int THREADS, int STAGES, Layout L, class T, int BM, int BN, int BK, class Multiply>
__device__ void for_each_stage(TensorStage<L, T, BM, BN, BK> *ring, const Matmul &p, Corner origin, Multiply multiply) {
    int steps = ceil_div(p.K, BK);
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; step++) { // the first iterations only start copies
        if (step >= 0) {
            wait_for_copies<STAGES - 2>();
            __syncthreads(); // this step's stage has arrived, and everyone has finished with the one before
        }
        if (unsigned next = step + STAGES - 1; next < (unsigned)steps) {
            ring[next % STAGES].a.template start<THREADS>(left_factor<T>(p), origin.m, next * BK);
            ring[next % STAGES].b.template start<THREADS>(right_factor<T>(p), origin.n, next * BK);
        }
        commit_copies(); // even if empty: the wait above counts groups
        if (step >= 0) multiply(ring[(unsigned)step % STAGES]);
    }
}

// Tensor cores leave each lane with pairs of neighbouring outputs. n is even.
__device__ inline void store_pair(const Matmul &p, int m, int n, float2 pair) {
    float *to = p.c + (size_t)m * p.ldc + n;
    bool first = m < p.M && n < p.N, second = m < p.M && n + 1 < p.N, together = second && p.ldc % 2 == 0;
    if (together) *(float2 *)to = pair;
    if (first && !together) to[0] = pair.x;
    if (second && !together) to[1] = pair.y;
}

// The size of a TensorStage of 16-bit values, in the layout that has most padding.
constexpr int stage_bytes(int BM, int BN, int BK) {
    return 2 * ((BM + BN) * BK + 8 * (BM > BK ? BM : BK) + 8 * (BN > BK ? BN : BK));
}

#endif
