// What the crossentropy versions share.
#ifndef DEV_CROSSENTROPY_TARGET_CUH
#define DEV_CROSSENTROPY_TARGET_CUH

#include "mlpc/ops.cuh"

constexpr int THREADS = 128;

// The probability that the network should give class j.
__device__ inline float target(const Crossentropy &p, int j, int label) {
    return (j == label ? 1 - p.smoothing : 0) + p.smoothing / (float)p.cols;
}

#endif
