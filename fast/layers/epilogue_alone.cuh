// The epilogue as a kernel of its own, for sums that another kernel has left in memory. It only moves bytes, so its
// speed comes from needing few registers: many blocks share an SM, and hide each other's waits.
#ifndef FAST_LAYERS_EPILOGUE_ALONE_CUH
#define FAST_LAYERS_EPILOGUE_ALONE_CUH

#include "epilogue.cuh"
#include "tiling.cuh"

const int ALONE_SIZE = 32; // of a box, which gives each thread one Four

template <class T, Layout LAYOUT>
__global__ static void __launch_bounds__(BLOCK) epilogue_kernel(const __grid_constant__ Products g) {
    const int SIZE = ALONE_SIZE, LD = Part<SIZE>::LD;
    __shared__ __align__(32) float box[SIZE * LD];
    __shared__ __align__(32) T last_weights[MAX_HEAD_CLASSES * (SIZE + PIECE<T>)];
    const Tile t = find_tile<LAYOUT>(g);
    const Product &p = g.at[t.index];
    Finisher<T, LAYOUT, SIZE> f;
    wait_for_previous_kernel();
    f.load(g, p, t.m, t.n);
    if (LAYOUT == FORWARD) start_last_weights<T, SIZE>(g, last_weights, t.n);
    f.sums[0] = f.has(0) ? load4((const float *)p.a.at + (size_t)f.m * p.a.ld + f.n, p.N - f.n) : Four<float>{};
    if constexpr (LAYOUT == FORWARD)
        if (p.c.at) {
            if (f.has(0)) add4(f.sums[0], f.bias), store4(p.c, f.m, f.n, f.sums[0], p.N - f.n);
            return;
        }
    f.finish(g, p, box);
    __pipeline_wait_prior(0);
    if (LAYOUT == FORWARD && g.classes) make_logit_parts<T, SIZE>(g, t, box, last_weights);
}

void launch_epilogue(Products *g, cudaStream_t stream) {
    void (*const KERNELS[2][LAYOUTS])(Products) = {
        {epilogue_kernel<float, FORWARD>, epilogue_kernel<float, INPUT_GRADIENT>,
         epilogue_kernel<float, WEIGHT_GRADIENT>},
        {epilogue_kernel<uint16_t, FORWARD>, epilogue_kernel<uint16_t, INPUT_GRADIENT>,
         epilogue_kernel<uint16_t, WEIGHT_GRADIENT>}};
    set_tiling(g, {false, ALONE_SIZE, ALONE_SIZE, 1}, 0);
    launch_early(KERNELS[g->precision >= FP16][g->layout], g->tiles, BLOCK, 0, stream, *g);
}

#endif
