// Large products: matmul=large, by Hopper's wgmma and TMA and with an epilogue, and matmul=cublaslt, NVIDIA's library.
// The epilogue kernel that follows the library is compiled here too.

#define ONLY_FORMULAS
#include "../../mlpc/gpu/cublas.cuh"
#include "../../mlpc/gpu/hopper.cuh"
#include "epilogue_alone.cuh"
#include "tiling.cuh"

const int MAX_STAGES = 14;

template <Layout LAYOUT>
struct TensorMaps {
    CUtensorMap a[LAYOUT == WEIGHT_GRADIENT ? MAX_PRODUCTS : 1], b[LAYOUT == WEIGHT_GRADIENT ? MAX_PRODUCTS : 1];
};

// A block makes up to three boxes down and two across, and leaves out those beyond the matrix. One thread of its last
// warp has TMA fill a ring of stages, and a warpgroup for each row of boxes multiplies straight from them
// (dev/matmul/17_wgmma.cu is the lesson). Then each BLOCK threads finish a box at a time.
template <Layout LAYOUT>
__global__ static void __launch_bounds__(2 * BLOCK + 32, 1) // or two blocks of BLOCK + 32
    large_kernel(const __grid_constant__ Products g, const __grid_constant__ TensorMaps<LAYOUT> maps) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const bool A_K_MAJOR = LAYOUT != WEIGHT_GRADIENT, B_K_MAJOR = LAYOUT == FORWARD;
    __shared__ uint64_t full[MAX_STAGES], empty[MAX_STAGES];
    char *shared = shared_memory(alignof(SwizzledBox));
    SwizzledBox *ring = (SwizzledBox *)shared;
    const Tile t = find_tile<LAYOUT>(g);
    const Product &p = g.at[t.index];
    int down = unsigned(min(g.tiling.rows, p.M - t.m) + BOX - 1) / BOX;
    int across = min(g.tiling.cols, p.N - t.n) > BOX ? 2 : 1;
    int boxes = down + across, warps = 4 * down, threads = blockDim.x - 32;
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0), lane = threadIdx.x % 32, stages = g.tiling.stages;
    if (threadIdx.x < MAX_STAGES) mbarrier_init(&full[threadIdx.x], 1), mbarrier_init(&empty[threadIdx.x], warps);
    if (threadIdx.x == threads) prefetch_tensor_map(maps.a[t.index]), prefetch_tensor_map(maps.b[t.index]);
    fence_for_async();
    __syncthreads(); // the mbarriers are there

    if (warp == threads >> 5) {
        if (p.waits == BEFORE_LOADING) wait_for_previous_kernel();
        for (int k = t.k, s = 0, lap = 0; k < t.end && lane == 0; k += BOX) {
            mbarrier_wait(&empty[s], lap - 1);
            mbarrier_expect(&full[s], boxes * sizeof(SwizzledBox));
            SwizzledBox *a = ring + s * boxes, *b = a + down;
            start_box<A_K_MAJOR>(a[0], maps.a[t.index], t.m, k, &full[s]);
            start_box<B_K_MAJOR>(b[0], maps.b[t.index], t.n, k, &full[s]);
            for (int i = 1; i < 3 && i < down; i++)
                start_box<A_K_MAJOR>(a[i], maps.a[t.index], t.m + i * BOX, k, &full[s]);
            if (across > 1) start_box<B_K_MAJOR>(b[1], maps.b[t.index], t.n + BOX, k, &full[s]);
            if (++s == stages) s = 0, lap++;
        }
        return; // a barrier does not wait for threads that have ended
    }

    // Weights and moments are often not in L2, and asking for them is safe while the kernel before is still running.
    int line = t.n + threadIdx.x % 4 * 32;
    for (int s = 0; s < 3 && LAYOUT == WEIGHT_GRADIENT && line < min(t.n + across * BOX, p.inputs) && p.weights[s]; s++)
        for (int i = 0, m = t.m + threadIdx.x / 4; i < 2; i++, m += threads >> 2)
            if (m < min(p.M, t.m + g.tiling.rows)) prefetch_to_l2(p.weights[s] + m * p.inputs + line);
    if (p.waits == BEFORE_LOADING) wait_for_previous_kernel();
    const int LD = Part<BOX>::LD;
    Finisher<uint16_t, LAYOUT, BOX> finisher;
    auto m_of = [&](int number) { return t.m + (number >> (across - 1)) * BOX; };
    auto n_of = [&](int number) { return t.n + (number & (across - 1)) * BOX; };
    int first = warp >> 3; // of this thread's boxes
    if (LAYOUT != WEIGHT_GRADIENT && !p.c.at) finisher.load(g, p, m_of(first), n_of(first));
    auto last_weights = [&](int j) {
        return (uint16_t *)(shared + g.last_weights_at) + j * round_up(g.classes, 16) * LD;
    };
    for (int j = 0; j < 2 && LAYOUT == FORWARD; j++)
        if (j < across && !first) start_last_weights<uint16_t, BOX>(g, last_weights(j), t.n + j * BOX);

    auto box = [&](int i, int j) { return (float *)shared + (i * across + j) * BOX * LD; };
    auto multiply = [&](auto &mine) {
        int i = warp / 4; // this warpgroup's row of boxes
        auto sum = [&](auto precision) {
            for (int k = t.k, s = 0, lap = 0, before = 0; k < t.end; k += BOX) {
                mbarrier_wait(&full[s], lap);
                start_wgmmas<precision.value, A_K_MAJOR, B_K_MAJOR>(mine, ring + s * boxes + i,
                                                                    ring + s * boxes + down);
                wait_for_wgmmas<1>(mine); // this stage's are still running, so it is the one before that is free
                if (k > t.k && lane == 0) mbarrier_arrive(&empty[before]);
                before = s++;
                if (s == stages) s = 0, lap++;
            }
            wait_for_wgmmas<0>(mine);
        };
        if (warp < warps && g.precision == FP16) sum(std::integral_constant<Precision, FP16>());
        else if (warp < warps) sum(std::integral_constant<Precision, BF16>());
        __syncthreads(); // all warpgroups are done with the ring
        float *to = box(i, 0) + (warp % 4 * 16 + lane / 4) * LD + lane % 4 * 2;
        if (warp >= warps) return;
#pragma unroll
        for (int e = 0; e < (int)(sizeof mine / sizeof *mine); e++)
            for (int half = 0; half < 2; half++)
                *(float2 *)&to[(e / 8 * BOX + 8 * half) * LD + e % 8 * 8] = mine[e][half];
    };
    if (float2 wide[16][2] = {}; across == 2) multiply(wide);
    else if (float2 narrow[8][2] = {}; true) multiply(narrow);
    __syncthreads(); // the sums are in
    if (LAYOUT == WEIGHT_GRADIENT) wait_before_storing(g, p);

#pragma unroll 1
    for (int number = first; number < down * across; number += blockDim.x / BLOCK) {
        int m = m_of(number), n = n_of(number);
        if (p.c.at) {
            store_sums<BOX>(p, m, n, box(0, number), 1);
            continue;
        }
        if (number > first || LAYOUT == WEIGHT_GRADIENT) finisher.load(g, p, m, n); // only now has an update registers
        finisher.template read<1>(box(0, number));
        if (g.tiling.splits > 1 && !finisher.join_splits(g)) return;
        finisher.finish(g, p, box(0, number));
    }
    if (LAYOUT != FORWARD || !g.classes) return;
    __pipeline_wait_prior(0);
    __syncthreads(); // the activations and the last layer's weights are in
#pragma unroll 1
    for (int number = warp / 4, row = warp % 4 * 16; number < down * across; number += blockDim.x / 128)
        make_logit_part<uint16_t, BOX>(g, box(0, number) + row * LD, last_weights(number & (across - 1)),
                                       m_of(number) + row, n_of(number));
#endif
}

template <Layout LAYOUT>
static void launch_layout(const Products &g, int bytes, cudaStream_t stream) {
    TensorMaps<LAYOUT> maps = {};
    for (int i = 0; i < g.count; i++) {
        const Product &p = g.at[i];
        maps.a[i] =
            LAYOUT == WEIGHT_GRADIENT ? tensor_map(p.a.at, p.K, p.M, p.a.ld) : tensor_map(p.a.at, p.M, p.K, p.a.ld);
        maps.b[i] = LAYOUT == FORWARD ? tensor_map(p.b.at, p.N, p.K, p.b.ld) : tensor_map(p.b.at, p.K, p.N, p.b.ld);
    }
    int boxes_at_once = g.tiling.alone && g.tiling.rows + g.tiling.cols > 2 * BOX ? 2 : 1;
    launch_tiles(large_kernel<LAYOUT>, boxes_at_once * BLOCK + 32, bytes, stream, g, maps);
}

void launch_large(Products g, cudaStream_t stream) {
    int down = g.tiling.rows / BOX, across = g.tiling.cols / BOX, stages = min_int(MAX_STAGES, g.tiling.length / BOX);
    int sums_bytes = down * across * BOX * Part<BOX>::LD * sizeof(float);
    int bytes = plan_shared(&g, (down + across) * sizeof(SwizzledBox), stages, sums_bytes) + alignof(SwizzledBox);
    if (g.layout == FORWARD) launch_layout<FORWARD>(g, bytes, stream);
    else if (g.layout == INPUT_GRADIENT) launch_layout<INPUT_GRADIENT>(g, bytes, stream);
    else launch_layout<WEIGHT_GRADIENT>(g, bytes, stream);
}

static void matmul_large(Matmul p) {
    Products g = products_of(p);
    choose_tiling(&g, LARGE);
    launch_large(g, p.stream);
}
VERSION("large", matmul_large, IS_DEFAULT | FUSED | TAKES_FP16 | TAKES_BF16 | NEEDS_SM90A,
        "tiles of up to 192x128 by wgmma and TMA, and an epilogue");

VERSION("cublaslt", cublaslt_multiply, IS_DEFAULT | FOR_LARGE | TAKES_ALL,
        "NVIDIA's cuBLASLt, which takes large products");
