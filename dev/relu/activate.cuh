// What the relu versions share: the op on one element.
#ifndef DEV_RELU_ACTIVATE_CUH
#define DEV_RELU_ACTIVATE_CUH

#include "mlpc/ops.cuh"

constexpr int THREADS = 256;

// Not fmaxf, which would turn NaN into 0 and hide a run that has diverged.
__device__ inline float forward(float x) { return x < 0 ? 0 : x; }
__device__ inline float backward(float gradient, float activation) { return activation > 0 ? gradient : 0; }

// What becomes of x, which is p.in[i].
__device__ inline float activate(const Relu &p, float x, size_t i) {
    return p.activations ? backward(x, p.activations[i]) : forward(x);
}

#endif
