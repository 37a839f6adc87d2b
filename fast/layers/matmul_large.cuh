// matmul=large: large products by Hopper's wgmma and TMA, with an epilogue.
#ifndef FAST_LAYERS_MATMUL_LARGE_CUH
#define FAST_LAYERS_MATMUL_LARGE_CUH

#include "../../mlpc/hopper.cuh"
#include "epilogue.cuh"

// On Hopper, a block makes 128x128 of c. One thread has TMA fill a ring of stages, and two warpgroups multiply straight
// from them (dev/matmul/17_wgmma.cu is the lesson). Two blocks share an SM, so one's epilogue hides behind the other's
// sums.
struct LargeStage {
    SwizzledBox a[2], b[2];
};
enum {
    LARGE_TILE = 2 * BOX,
    PAIRED_STAGES = 3,
    LONE_STAGES = 4
}; // of a block that shares its SM, and of one that does not

// A warp finishes its 16 rows of sums, four at a time so that their loads overlap.
template <Layout LAYOUT>
__device__ inline void finish_rows(const Epilogue &e, Hyperparams h, const float (*sums)[LARGE_TILE + 8], int m,
                                   int n) {
    const int AT_ONCE = 4;
#pragma unroll 1
    for (int first = 0; first < 16; first += AT_ONCE) {
        Inputs4 loaded[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) loaded[i] = begin4(e, m + first + i, n, ALIGNED);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            finish4<LAYOUT>(e, h, loaded[i], *(Four<float> *)&sums[first + i][n % LARGE_TILE], m + first + i, n,
                            ALIGNED);
    }
}

template <Precision P, Layout LAYOUT>
__global__ static void __launch_bounds__(BLOCK + 32, 2)
    large_kernel(Matmul p, Epilogue e, int stages, const __grid_constant__ CUtensorMap a,
                 const __grid_constant__ CUtensorMap b) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const bool A_K_MAJOR = LAYOUT != WEIGHT_GRADIENT, B_K_MAJOR = LAYOUT == FORWARD;
    __shared__ uint64_t full[LONE_STAGES], empty[LONE_STAGES];
    LargeStage *ring = (LargeStage *)(dynamic_shared + -shared_address(dynamic_shared) % alignof(LargeStage));
    int m0 = blockIdx.y * LARGE_TILE, n0 = blockIdx.x * LARGE_TILE, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = m0 + 16 * warp, n = n0 + 4 * lane, turns = ceil_div(p.K, BOX);
    bool by_ones = n0 >= p.N;
    if (threadIdx.x < LONE_STAGES) mbarrier_init(&full[threadIdx.x], 1), mbarrier_init(&empty[threadIdx.x], BLOCK / 32);
    const uint32_t ONES = P == FP16 ? 0x3c003c00 : 0x3f803f80;
    for (int s = 0; by_ones && s < stages; s++)
        for (int i = threadIdx.x; i < BOX * BOX / 4; i += blockDim.x)
            ((uint4 *)ring[s].b)[i] = {ONES, ONES, ONES, ONES};
    fence_for_async();
    __syncthreads(); // the mbarriers and the ones are there

    if (warp == BLOCK / 32) {
        for (int turn = 0; turn < turns && lane == 0; turn++) {
            int s = turn % stages;
            mbarrier_wait(&empty[s], turn / stages - 1);
            mbarrier_expect(&full[s], by_ones ? sizeof ring->a : sizeof *ring);
            for (int i = 0; i < 2; i++) start_box<A_K_MAJOR>(ring[s].a[i], a, m0 + i * BOX, turn * BOX, &full[s]);
            for (int i = 0; i < 2 && !by_ones; i++)
                start_box<B_K_MAJOR>(ring[s].b[i], b, n0 + i * BOX, turn * BOX, &full[s]);
        }
        return;
    }
    Hyperparams h = e.hyperparams ? *e.hyperparams : Hyperparams{};
    for (float *state : {e.weights.params, e.weights.moment1, e.weights.moment2}) // these come from memory meanwhile
        for (int i = lane / 4, j = n0 + lane % 4 * 32; state && i < min(16, p.M - m) && j < p.N; i += 8)
            prefetch_to_l2(state + (m + i) * p.N + j);
    float2 sums[LARGE_TILE / 8][2] = {};
    for (int turn = 0, s = 0, lap = 0, before = 0; turn < turns; turn++) {
        mbarrier_wait(&full[s], lap);
        start_wgmmas<P, A_K_MAJOR, B_K_MAJOR>(sums, &ring[s].a[warp / 4], ring[s].b);
        wait_for_wgmmas<1>(sums); // this stage's are still running, so it is the one before that is free
        if (turn > 0 && lane == 0) mbarrier_arrive(&empty[before]);
        before = s++;
        if (s == stages) s = 0, lap++;
    }
    wait_for_wgmmas<0>(sums);

    // Each warp passes its 16 rows through the ring's memory, so that neighbouring lanes finish neighbouring columns.
    float(*rows)[LARGE_TILE + 8] = (float(*)[LARGE_TILE + 8]) ring + 16 * warp;
    sync_warps(1, BLOCK / 32); // both warpgroups are done with the ring
#pragma unroll
    for (int j = 0; j < LARGE_TILE / 8; j++)
        for (int half = 0; half < 2; half++)
            *(float2 *)&rows[8 * half + lane / 4][8 * j + lane % 4 * 2] = sums[j][half];
    __syncwarp();
    if (by_ones && lane < min(16, p.M - m)) finish_bias(e, h, rows[lane][0], m + lane);
    if (n >= p.N) return;

    // The epilogue's choices, made afresh for each of 16 rows, would take longer than the sums did. Spelling out the
    // usual case lets the compiler make them.
    const auto USUAL = LAYOUT == FORWARD          ? Epilogue::BIAS_RELU
                       : LAYOUT == INPUT_GRADIENT ? Epilogue::RELU_GRADIENT
                                                  : Epilogue::OPTIMIZE;
    if (e.kind == USUAL && p.N % 4 == 0 && m + 16 <= p.M) {
        e.kind = USUAL, e.out.precision = P, e.in.precision = LAYOUT == INPUT_GRADIENT ? P : FP32;
        if (USUAL == Epilogue::OPTIMIZE && h.optimizer != SGD) return finish_rows<LAYOUT>(e, h, rows, m, n);
        h.optimizer = SGD, e.weights.moment1 = e.weights.moment2 = NULL;
        return finish_rows<LAYOUT>(e, h, rows, m, n);
    }
    for (int i = 0; i < min(16, p.M - m); i++)
        finish4<LAYOUT>(e, h, begin4(e, m + i, n, p.N - n), *(Four<float> *)&rows[i][4 * lane], m + i, n, p.N - n);
#endif
}

static void matmul_large(Matmul p) {
    static const decltype(&large_kernel<FP16, FORWARD>) KERNELS[2][LAYOUTS] = {
        {large_kernel<FP16, FORWARD>, large_kernel<FP16, INPUT_GRADIENT>, large_kernel<FP16, WEIGHT_GRADIENT>},
        {large_kernel<BF16, FORWARD>, large_kernel<BF16, INPUT_GRADIENT>, large_kernel<BF16, WEIGHT_GRADIENT>}};
    Epilogue e = epilogue_of(p);
    CUtensorMap a = p.layout == WEIGHT_GRADIENT ? tensor_map(p.a, p.K, p.M, p.lda) : tensor_map(p.a, p.M, p.K, p.lda);
    CUtensorMap b = p.layout == FORWARD ? tensor_map(p.b, p.N, p.K, p.ldb) : tensor_map(p.b, p.K, p.N, p.ldb);
    dim3 grid(ceil_div(p.N, LARGE_TILE) + (e.kind == Epilogue::OPTIMIZE), ceil_div(p.M, LARGE_TILE));
    // With about an SM for each block, pairing them up would only leave other SMs idle.
    int stages = p.layout != WEIGHT_GRADIENT && grid.x * grid.y <= 128 ? LONE_STAGES : PAIRED_STAGES;
    auto kernel = KERNELS[p.precision == BF16][p.layout];
    allow_shared_bytes(kernel, LONE_STAGES * sizeof(LargeStage) + alignof(LargeStage));
    kernel<<<grid, BLOCK + 32, stages * sizeof(LargeStage) + alignof(LargeStage), p.stream>>>(p, e, stages, a, b);
}
VERSION("large", matmul_large, IS_DEFAULT | FUSED | TAKES_FP16 | TAKES_BF16 | NEEDS_SM90A,
        "128x128 tiles by wgmma and TMA, and an epilogue");

#endif
