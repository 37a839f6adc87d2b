// A warp's weights and moments. They stay in its registers from the kernel's start to its end.
#ifndef FAST_RESIDENT_OPTIMIZER_CUH
#define FAST_RESIDENT_OPTIMIZER_CUH

#include "product.cuh"

// A layer's parameters in global memory, seen as one (N,K + 1) matrix whose last column is the bias.
struct LayerState {
    float *params, *moment1, *moment2; // the whole network's; a moment that the optimizer does not keep is NULL
    int weight, bias, K, N;

    __device__ int index(int n, int k) const { return n >= N || k > K ? -1 : k < K ? weight + n * K + k : bias + n; }
};

template <int MOST>
struct WarpState {
    Strip params[MOST], moment1[MOST], moment2[MOST];
    int slices; // 0 in a warp that is left over

    // Calls use(j) for each strip. Unrolled, since registers have no addresses.
    template <class Function>
    __device__ void for_each(Function use) {
#pragma unroll
        for (int j = 0; j < MOST && j < slices; j++) use(j);
    }

    // The strips start at (n,k) of the layer. What lies outside the layer is 0, and gets no gradient.
    template <bool STORE>
    __device__ void copy(LayerState layer, int n, int k) {
        for_each([&](int j) {
#pragma unroll
            for (int e = 0; e < 16; e++) {
                int at = layer.index(n + Strip::row(e), k + SLICE * j + Strip::col(e));
                auto move = [&](float *global, float &mine) {
                    if (STORE && global && at >= 0) global[at] = mine;
                    if (!STORE) mine = global && at >= 0 ? global[at] : 0;
                };
                move(layer.params, params[j][e]);
                move(layer.moment1, moment1[j][e]);
                move(layer.moment2, moment2[j][e]);
            }
        });
    }

    __device__ void step_as(int optimizer, int j, Hyperparams h, Strip &gradients) {
        h.optimizer = optimizer;
#pragma unroll
        for (int e = 0; e < 16; e++)
            params[j][e] = updated(params[j][e], h.rate,
                                   direction(h, gradients[e], params[j][e], &moment1[j][e], &moment2[j][e], 0));
    }

    // Strip j's step, by the trainer's own formulas. Naming the optimizer lets the compiler drop the others from each
    // loop.
    __device__ void step(int j, Hyperparams h, Strip gradients) {
        if (h.optimizer == SGD) step_as(SGD, j, h, gradients);
        else if (h.optimizer == MOMENTUM) step_as(MOMENTUM, j, h, gradients);
        else step_as(h.optimizer, j, h, gradients);
    }
};

#endif
