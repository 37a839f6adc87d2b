// `mma` has the large tiles' trouble with small layers, and `sliced_k`'s cure works here too: small tiles, with the
// warps of a block splitting k. Each stage of the pipeline has a fixed cost, so BK is large. The launch overlaps the
// end of the kernel before. It loses on large matrices.
#include "mma.cuh"

constexpr int STAGES = 4;

// Every warp computes the whole tile, from its own 16 values of k in each stage.
template <Layout L, int TILE, int WARPS>
__global__ void __launch_bounds__(32 * WARPS) mma_sliced_kernel(Matmul p) {
    constexpr int THREADS = 32 * WARPS, BK = 16 * WARPS;
    using Stage = TensorStage<L, uint16_t, TILE, TILE, BK>;
    extern __shared__ uint4 ring[];
    p.layout = L;
    Corner origin = tile_corner(p, TILE, TILE);
    int warp = threadIdx.x / 32;
    wait_for_previous_kernel();

    MmaTile<TILE, TILE> outputs;
    for_each_stage<THREADS, STAGES>((Stage *)ring, p, origin, [&](Stage &stage) {
        if (p.precision == FP16) outputs.template add<FP16, 16>(stage, 0, 0, 16 * warp);
        else outputs.template add<BF16, 16>(stage, 0, 0, 16 * warp);
    });

    auto partial = (float(*)[TILE][TILE + 8]) ring; // the padding keeps a half warp's 4 rows in different banks
    __syncthreads();                                // everyone has finished with the ring before it is reused
    outputs.for_each_pair([&](int m, int n, float2 pair) { *(float2 *)&partial[warp][m][n] = pair; });
    __syncthreads(); // every slice is written before any is added
#pragma unroll
    for (int i = 0; i < TILE * TILE; i += 2 * THREADS) {
        int m = (i + 2 * threadIdx.x) / TILE, n = 2 * threadIdx.x % TILE;
        if (m >= TILE) break;
        float2 sum = {};
        for (int w = 0; w < WARPS; w++) {
            float2 pair = *(float2 *)&partial[w][m][n];
            sum.x += pair.x, sum.y += pair.y;
        }
        store_pair(p, origin.m + m, origin.n + n, sum);
    }
}

template <int TILE, int WARPS>
static void launch(Matmul p) {
    constexpr int BK = 16 * WARPS, PARTIAL_BYTES = sizeof(float) * WARPS * TILE * (TILE + 8);
    static_assert(STAGES * stage_bytes(TILE, TILE, BK) <= 48 << 10, "more would need allow_shared_bytes");
    // A short k uses only part of the ring. Asking for no more lets more blocks share an SM.
    int bytes = max_int(min_int(STAGES, ceil_div(p.K, BK)) * stage_bytes(TILE, TILE, BK), PARTIAL_BYTES);
    auto kernel = FOR_LAYOUT(p.layout, mma_sliced_kernel, TILE, WARPS);
    launch_early(kernel, tile_count(p, TILE, TILE), 32 * WARPS, bytes, p.stream, p);
}

static void matmul_mma_sliced(Matmul p) {
    if (tile_count(p, 32, 32) < 64) launch<16, 8>(p); // the larger tile would leave most SMs idle
    else launch<32, 4>(p);
}

VERSION("mma_sliced", matmul_mma_sliced, TAKES_FP16 | TAKES_BF16 | NEEDS_SM80,
        "mma.sync with k split among warps, for small layers");
