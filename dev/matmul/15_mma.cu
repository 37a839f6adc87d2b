// `wmma` starves its tensor cores while it loads, and hides which lane holds which value. The PTX underneath, ldmatrix
// and mma.sync (see mma.cuh), has a documented layout, so outputs go from registers straight to c. The tiles arrive
// through a multistage cp.async pipeline (see tensor_slab.cuh).
#include "mma.cuh"

constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, THREADS = BM / WM * (BN / WN) * 32;
constexpr int STAGES = 4, SHARED_BYTES = STAGES * stage_bytes(BM, BN, BK);

template <Layout L>
__global__ void __launch_bounds__(THREADS, 2) mma_kernel(Matmul p) {
    using Stage = TensorStage<L, uint16_t, BM, BN, BK>;
    extern __shared__ uint4 ring[];
    p.layout = L;
    Corner origin = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, m = warp / (BN / WN) * WM, n = warp % (BN / WN) * WN;

    MmaTile<WM, WN> outputs;
    for_each_stage<THREADS, STAGES>((Stage *)ring, p, origin, [&](Stage &stage) {
        if (p.precision == FP16) outputs.add<FP16, BK>(stage, m, n, 0);
        else outputs.add<BF16, BK>(stage, m, n, 0);
    });
    outputs.for_each_pair([&](int i, int j, float2 pair) { store_pair(p, origin.m + m + i, origin.n + n + j, pair); });
}

static void matmul_mma(Matmul p) {
    auto kernel = FOR_LAYOUT(p.layout, mma_kernel);
    allow_shared_bytes(kernel, SHARED_BYTES);
    kernel<<<tile_count(p, BM, BN), THREADS, SHARED_BYTES, p.stream>>>(p);
}

VERSION("mma", matmul_mma, TAKES_FP16 | TAKES_BF16 | NEEDS_SM80, "mma.sync and ldmatrix, fed by a cp.async pipeline");
