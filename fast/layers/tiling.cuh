// The choice of tiles. Small ones give every SM work and large ones load less, so a cost model weighs the two.
#ifndef FAST_LAYERS_TILING_CUH
#define FAST_LAYERS_TILING_CUH

#include "product.cuh"

enum Kernels { SMALL = 1, LARGE = 2 }; // matmul_small.cu's and matmul_large.cu's

// Sums are finished in square boxes. A tile is one box, or with wgmma up to six.
inline int box_size(const Tiling &t) { return min_int(t.rows, 64); }

inline void set_tiling(Products *g, Tiling t, int K) {
    t.length = round_up(ceil_div(K, t.splits), 64);
    g->tiling = t, g->tiles = 0;
    for (int i = 0; i < MAX_PRODUCTS; i++) {
        Product *p = &g->at[i];
        p->first_tile = g->tiles;
        if (i >= g->count) continue;
        p->across = ceil_div(p->N, t.cols), p->reciprocal = (1u << 31) / p->across + 1;
        g->tiles += ceil_div(p->M, t.rows) * p->across;
    }
    g->tiling.alone |= g->tiles * t.splits <= gpu.multiprocessors;
}

// For ranking only. The constants were fitted to whole steps on an H100, with every tiling tried in every launch.
inline double estimate(const Products &g) {
    const Tiling &t = g.tiling;
    const Product &p = g.at[0];
    double area = t.rows * t.cols, slowness = g.precision == FP32 ? 8 : g.precision == TF32 ? 2 : 1;
    // A weight gradient's first products hide behind the loads of the weights.
    double by_mma = slowness * area * (g.layout == WEIGHT_GRADIENT ? (t.length - 64) / 125e3 : t.length / 110e3);
    double summing = t.wgmma ? t.length * (t.rows + t.cols) / 45e3 : by_mma;
    double updating = (1 / 18e3 + (!!p.weights[1] + !!p.weights[2]) / 1e3) * (area > 64 * 64 ? 1.2 : 1);
    double finishing = area * (g.layout == WEIGHT_GRADIENT ? updating : 1 / 2.1e3);
    double joining = t.splits > 1 ? 2.7 + t.splits * area / 15e3 : 0;
    double waves = (double)g.tiles * t.splits / gpu.multiprocessors;
    double in_head = g.classes ? 0.15 * max_int(0, ceil_div(p.N, box_size(t)) - 32) : 0; // adding the logits' parts
    return (waves > 1 ? waves + 0.33 : 1) * (summing + finishing + 0.7) + joining + in_head + (t.wgmma ? 1.2 : 0);
}

inline bool is_compiled(const Products &g, Tiling t, int kernels) {
    if (t.wgmma) return kernels & LARGE;
    return (kernels & SMALL) && (t.rows == 16 ? g.layout == FORWARD : t.rows == 32 || g.precision >= FP16);
}

// The model leaves out large blocks that keep an SM each however many they are. These are the cases in which they are
// quicker, by the steps of a hundred drawn networks on an H200.
inline Tiling or_larger_blocks(Products g, Tiling best, int K) {
    const Tiling SQUARE = {true, 128, 128, 1, 0, 0, true}, TALL = {true, 192, 128, 1, 0, 0, true};
    auto waves = [&](Tiling t) { return set_tiling(&g, t, K), (double)g.tiles / gpu.multiprocessors; };
    bool is_long = K >= 512, has_moments = g.at[0].weights[1];
    if (g.layout == WEIGHT_GRADIENT)
        return is_long && waves(SQUARE) > 0.66 && (has_moments || waves(SQUARE) < 1.44) ? SQUARE : best;
    bool saves_a_wave = waves(SQUARE) > 1 && waves(TALL) <= 1;
    return saves_a_wave || (g.overlapped && is_long && waves(SQUARE) > 0.75) ? TALL : best;
}

inline void choose_tiling(Products *g, int kernels) {
    static const Tiling TILINGS[] = {{false, 16, 16}, {false, 32, 32}, {false, 64, 64},
                                     {true, 64, 64},  {true, 64, 128}, {true, 128, 128}};
    int K = 0;
    for (int i = 0; i < g->count; i++) K = max_int(K, g->at[i].K);
    Tiling best = {};
    double least = INFINITY;
    for (Tiling t : TILINGS) {
        if (!is_compiled(*g, t, kernels)) continue;
        for (t.splits = 1; t.splits <= 16; t.splits++) {
            set_tiling(g, t, K);
            bool can_split = g->split_sums && !g->at[0].c.at && t.rows + t.cols <= 128 && g->tiles <= MAX_SPLIT_TILES &&
                             g->tiles * t.splits * t.rows * t.cols <= MAX_SPLIT_SUMS && K >= 256 * t.splits;
            if (t.splits > 1 && !can_split) break;
            if (double us = estimate(*g); us < least) least = us, best = t;
        }
    }
    set_tiling(g, best.wgmma && best.splits == 1 ? or_larger_blocks(*g, best, K) : best, K);
}

// Shared memory holds the stages, and then the sums in their place; the last layer's weights come after. Sets the
// number of stages, and returns the bytes. Blocks that share an SM take half of it, and hide each other's waits.
// One that is alone takes more than half, or some would pair up and leave SMs idle.
inline int plan_shared(Products *g, int stage_bytes, int most_stages, int sums_bytes) {
    const int HALF = 112 << 10;
    Tiling &t = g->tiling;
    int weights_bytes = round_up(g->classes, 16) * (t.cols * operand_bytes(g->precision) + 32);
    int room = gpu.shared_bytes - 2048, least = t.wgmma && t.alone ? HALF + 4096 : 0;
    if (!t.alone) room = room / 2 - 1024;
    t.stages = min_int(most_stages, max_int(t.wgmma ? 2 : 3, (room - weights_bytes) / stage_bytes));
    g->last_weights_at = max_int(t.stages * stage_bytes, sums_bytes);
    return max_int(least, g->last_weights_at + weights_bytes);
}

// As launch_early(). But one kernel has many tilings, so its allowance of shared memory must cover them all.
template <class... Arguments>
void launch_tiles(void (*kernel)(Products, Arguments...), int threads, int bytes, cudaStream_t stream,
                  const Products &g, const Arguments &...arguments) {
    allow_shared_bytes(kernel, gpu.shared_bytes - (g.tiling.wgmma ? 1024 : 0));
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {
        dim3(g.tiles, g.tiling.splits), threads, (size_t)bytes, stream, &early, code_arch >= 90};
    CUDA_CHECK(cudaLaunchKernelEx(&config, kernel, g, arguments...));
}

#endif
