// In `warp_tiles` a block loads, waits, computes and waits again, and its arithmetic stops for every trip to memory.
// *Double buffering* keeps two tiles of each operand: cp.async fills one while the block computes on the other. That
// also saves one of the two barriers.
#include "cp_async.cuh"

constexpr int BM = 128, BN = 128, BK = 16, WM = 64, WN = 64, THREADS = BM / WM * (BN / WN) * 32;
constexpr int LANES_M = 4, LANES_N = 8;
#if __CUDA_ARCH__ >= 1200
constexpr int UNROLL = 2; // with more, the kernel spills there
#else
constexpr int UNROLL = 8;
#endif

// Starts the copies of a whole tile. Away from the edges nothing is checked: any instruction here takes the place
// of a multiply-add.
template <int WIDTH, int ROWS>
__device__ void copy_whole_tile(FloatSlab<ROWS, BK> &tile, Factor<float> operand, int row0, int k0) {
    Spot first = operand.piece(ROWS, BK, WIDTH, threadIdx.x), step = operand.piece(ROWS, BK, WIDTH, THREADS);
    const float *from = operand.at(row0 + first.row, k0 + first.k);
#pragma unroll
    for (int i = 0; i < ROWS * BK / WIDTH / THREADS; i++)
        start_copy<4 * WIDTH>(&tile.values[first.k + i * step.k][first.row + i * step.row],
                              from + operand.offset(i * step.row, i * step.k));
}

template <int ROWS>
__device__ void copy_tile(FloatSlab<ROWS, BK> &tile, Factor<float> operand, int row0, int k0) {
    bool whole = operand.has(row0 + ROWS - 1, k0 + BK - 1);
    if (whole && operand.k_major) copy_whole_tile<1>(tile, operand, row0, k0); // only single floats can be transposed
    else if (whole && operand.aligned()) copy_whole_tile<4>(tile, operand, row0, k0);
    else start_checked_slab<THREADS>(tile, operand, row0, k0);
}

__global__ void __launch_bounds__(THREADS, 2) async_kernel(Matmul p) {
    __shared__ FloatSlab<BM, BK> a_tiles[2];
    __shared__ FloatSlab<BN, BK> b_tiles[2];
    Corner origin = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = warp / (BN / WN) * WM + lane / LANES_N * 4, n = warp % (BN / WN) * WN + lane % LANES_N * 4;
    auto prefetch = [&](int buffer, int k0) {
        copy_tile(a_tiles[buffer], left_factor(p), origin.m, k0);
        copy_tile(b_tiles[buffer], right_factor(p), origin.n, k0);
        commit_copies();
    };

    ThreadTile<WM / LANES_M, WN / LANES_N, LANES_M * 4, LANES_N * 4> outputs;
    prefetch(0, 0);
    for (int k0 = 0, current = 0; k0 < p.K; k0 += BK, current ^= 1) {
        wait_for_copies<0>();
        __syncthreads(); // everyone's copies to this buffer have arrived, and everyone has finished with the other
        if (k0 + BK < p.K) prefetch(current ^ 1, k0 + BK);
#pragma unroll UNROLL
        for (int k = 0; k < BK; k++) outputs.add(&a_tiles[current].values[k][m], &b_tiles[current].values[k][n]);
    }
    outputs.store(p, origin.m + m, origin.n + n);
}

static void matmul_async(Matmul p) { async_kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p); }

VERSION("async", matmul_async, NEEDS_SM80, "double buffering with cp.async");
