// Slabs for the tensor cores. These can transpose as they read, so a slab keeps the order it has in global memory and
// is copied 16 bytes at a time in every layout.
#ifndef DEV_MATMUL_TENSOR_SLAB_CUH
#define DEV_MATMUL_TENSOR_SLAB_CUH

#include "cp_async.cuh"

template <class T, bool IS_K_MAJOR, int ROWS, int BK>
struct alignas(32) TensorSlab {
    static constexpr bool K_MAJOR = IS_K_MAJOR;
    static constexpr int WIDTH = 16 / sizeof(T), PIECES = ROWS * BK / WIDTH;
    // A fragment is read as 16 bytes from each of 8 lines. With 16 spare bytes a line, those cover all 32 banks.
    static constexpr int STRIDE = (K_MAJOR ? BK : ROWS) + WIDTH;
    T values[(K_MAJOR ? ROWS : BK) * STRIDE];

    __device__ T *at(int row, int k) { return values + (K_MAJOR ? row * STRIDE + k : k * STRIDE + row); }

    // Starts to fill the slab. The factor must be aligned, as 16-bit ones always are.
    template <int THREADS>
    __device__ void start(Factor<T> factor, int row0, int k0) {
        Spot first = factor.piece(ROWS, BK, WIDTH, threadIdx.x), step = factor.piece(ROWS, BK, WIDTH, THREADS);
        int row = row0 + first.row, k = k0 + first.k;
        int bytes = sizeof(T) * min_int(factor.run(row, k), WIDTH); // the same in each of the thread's lines
#pragma unroll
        for (int i = 0; i < PIECES / THREADS; i++)
            start_copy<16>(at(first.row + i * step.row, first.k + i * step.k),
                           factor.at(row, k) + i * factor.offset(step.row, step.k),
                           factor.has(row + i * step.row, k + i * step.k) ? bytes : 0);
    }
};

// The slabs of both factors for one stretch of k.
template <Layout L, class T, int BM, int BN, int BK>
struct TensorStage {
    TensorSlab<T, L != WEIGHT_GRADIENT, BM, BK> a;
    TensorSlab<T, L == FORWARD, BN, BK> b;
};

// The ring of `interleaved`, for tensor cores. They finish a slab sooner than memory can deliver the next, so
// STAGES - 1 slabs are on their way at any time. Calls multiply(stage) for each slab in turn.
template <int THREADS, int STAGES, Layout L, class T, int BM, int BN, int BK, class Multiply>
__device__ void for_each_stage(TensorStage<L, T, BM, BN, BK> *ring, const Matmul &p, Corner tile, Multiply multiply) {
    int slabs = ceil_div(p.K, BK);
#pragma unroll 1
    for (int now = 1 - STAGES; now < slabs; now++) { // the first turns only start copies
        if (now >= 0) {
            wait_for_copies<STAGES - 2>();
            __syncthreads(); // slab `now` has landed, and everyone has finished with the one before
        }
        if (unsigned next = now + STAGES - 1; next < (unsigned)slabs) {
            ring[next % STAGES].a.template start<THREADS>(left_factor<T>(p), tile.m, next * BK);
            ring[next % STAGES].b.template start<THREADS>(right_factor<T>(p), tile.n, next * BK);
        }
        commit_copies(); // even if empty: the wait above counts groups
        if (now >= 0) multiply(ring[(unsigned)now % STAGES]);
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
