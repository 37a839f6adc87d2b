// `interleaved` is near the limit of the fp32 units. *Tensor cores* are many times faster: a warp multiplies two
// 16 x 16 matrices in one go, with operands of 16 bits (or TF32: floats cut to 10 bits of mantissa) and sums in fp32.
// WMMA is their C++ interface. This is `warp_tiles` again, with a 16 x 16 *fragment* wherever that had a float.
#include "tensor_slab.cuh"

#include <mma.h>
#include <type_traits>

namespace wmma = nvcuda::wmma;

constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 32, WARPS = BM / WM * (BN / WN), THREADS = 32 * WARPS;

// Plain loads rather than cp.async, which sm_75 lacks.
template <class T, bool K_MAJOR, int ROWS>
__device__ void load(TensorSlab<T, K_MAJOR, ROWS, BK> &tile, Factor<T> operand, int row0, int k0) {
    constexpr int WIDTH = 16 / sizeof(T);
    if (operand.has(row0 + ROWS - 1, k0 + BK - 1) && operand.aligned()) {
#pragma unroll
        for (int i = 0; i < ROWS * BK / WIDTH; i += THREADS) {
            Spot s = operand.piece(ROWS, BK, WIDTH, i + threadIdx.x);
            *(uint4 *)tile.at(s.row, s.k) = __ldg((const uint4 *)operand.at(row0 + s.row, k0 + s.k));
        }
    } else {
#pragma unroll 4
        for (int i = 0; i < ROWS * BK; i += THREADS) {
            Spot s = operand.piece(ROWS, BK, 1, i + threadIdx.x);
            *tile.at(s.row, s.k) = operand.get(row0 + s.row, k0 + s.k);
        }
    }
}

template <class Fragment, class Tile>
__device__ void load_fragment(Fragment &fragment, Tile &tile, int row, int k) {
    wmma::load_matrix_sync(fragment, tile.at(row, k), Tile::STRIDE);
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(tile.values[0]) == 4) // left alone, the tensor cores would round toward 0
        for (float &value : fragment.x) value = wmma::__float_to_tf32(value);
#endif
}

// Operands are stored as T and multiplied as Operand.
template <Layout L, class T, class Operand>
__device__ void multiply_tile(Matmul p) {
    constexpr int DEPTH = 32 / sizeof(T); // a fragment's k
    using AOrder = std::conditional_t<L == WEIGHT_GRADIENT, wmma::col_major, wmma::row_major>;
    using BOrder = std::conditional_t<L == FORWARD, wmma::col_major, wmma::row_major>;
    __shared__ TensorStage<L, T, BM, BN, BK> tiles;
    __shared__ __align__(32) float staging[WARPS][16 * 16];
    p.layout = L;
    Corner origin = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, m = warp / (BN / WN) * WM, n = warp % (BN / WN) * WN;

    wmma::fragment<wmma::accumulator, 16, 16, DEPTH, float> sums[WM / 16][WN / 16];
    for (auto &row : sums)
        for (auto &sum : row) wmma::fill_fragment(sum, 0);
    for (int k0 = 0; k0 < p.K; k0 += BK) {
        load(tiles.a, left_factor<T>(p), origin.m, k0);
        load(tiles.b, right_factor<T>(p), origin.n, k0);
        __syncthreads(); // written before read
#pragma unroll 1
        for (int k = 0; k < BK; k += DEPTH) {
            wmma::fragment<wmma::matrix_a, 16, 16, DEPTH, Operand, AOrder> a[WM / 16];
            wmma::fragment<wmma::matrix_b, 16, 16, DEPTH, Operand, BOrder> b[WN / 16];
            for (int i = 0; i < WM / 16; i++) load_fragment(a[i], tiles.a, m + 16 * i, k);
            for (int j = 0; j < WN / 16; j++) load_fragment(b[j], tiles.b, n + 16 * j, k);
            for (int i = 0; i < WM / 16; i++)
                for (int j = 0; j < WN / 16; j++) wmma::mma_sync(sums[i][j], a[i], b[j], sums[i][j]);
        }
        __syncthreads(); // read before overwritten
    }

    // WMMA does not say which lane holds which output, so the edges of c can only be checked by way of shared memory.
#pragma unroll
    for (int i = 0; i < WM / 16; i++)
#pragma unroll
        for (int j = 0; j < WN / 16; j++) {
            wmma::store_matrix_sync(staging[warp], sums[i][j], 16, wmma::mem_row_major);
            __syncwarp(); // written before read
#pragma unroll 1
            for (int e = threadIdx.x % 32; e < 16 * 16; e += 32)
                store_output(p, origin.m + m + 16 * i + e / 16, origin.n + n + 16 * j + e % 16, staging[warp][e]);
            __syncwarp(); // read before overwritten
        }
}

template <Layout L, Precision P>
__global__ void __launch_bounds__(THREADS, 2) wmma_kernel([[maybe_unused]] Matmul p) {
    if constexpr (P == FP16) multiply_tile<L, half, half>(p);
#if __CUDA_ARCH__ >= 800
    if constexpr (P == BF16) multiply_tile<L, nv_bfloat16, nv_bfloat16>(p);
    if constexpr (P == TF32) multiply_tile<L, float, wmma::precision::tf32>(p);
#endif
}

static void matmul_wmma(Matmul p) {
    auto kernel = p.precision == FP16   ? FOR_LAYOUT(p.layout, wmma_kernel, FP16)
                  : p.precision == BF16 ? FOR_LAYOUT(p.layout, wmma_kernel, BF16)
                                        : FOR_LAYOUT(p.layout, wmma_kernel, TF32);
    kernel<<<tile_count(p, BM, BN), THREADS, 0, p.stream>>>(p);
}

VERSION("wmma", matmul_wmma, TAKES_TF32 | TAKES_FP16 | TAKES_BF16, "tensor cores through WMMA");
