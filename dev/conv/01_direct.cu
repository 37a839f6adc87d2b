// The formula as it is written, with a thread for each output. Every multiply-add loads both of its factors.
#include "op.cuh"

constexpr int THREADS = 256;

// The forward pass, and the input gradient: op.cuh says why they are one.
__global__ void direct_kernel(Conv p) {
    int index = blockIdx.x * THREADS + threadIdx.x, pixel = index / p.channels_out(), to = index % p.channels_out();
    if (pixel >= p.pixels()) return;
    int i = pixel / p.W % p.H, j = pixel % p.W;
    float sum = 0;
    for (int tap = 0; tap < p.taps(); tap++) {
        int down = tap / p.R - p.R / 2, across = tap % p.R - p.R / 2;
        if (!p.inside(i + down, j + across)) continue;
        const float *neighbour = p.source() + (pixel + down * p.W + across) * p.channels_in();
        for (int from = 0; from < p.channels_in(); from++) sum += neighbour[from] * p.w[p.w_index(to, tap, from)];
    }
    p.out[index] = sum;
}

// A weight was used at every pixel of every image, so its gradient sums over them all. That is long enough for a warp.
__global__ void direct_weight_gradient_kernel(Conv p) {
    int index = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (index >= p.weights()) return;
    int k = index / p.C / p.taps(), tap = index / p.C % p.taps(), c = index % p.C;
    int down = tap / p.R - p.R / 2, across = tap % p.R - p.R / 2;
    float sum = 0;
    for (int pixel = threadIdx.x % 32; pixel < p.pixels(); pixel += 32)
        if (p.inside(pixel / p.W % p.H + down, pixel % p.W + across))
            sum += p.dy[pixel * p.K + k] * p.x[(pixel + down * p.W + across) * p.C + c];
    for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(~0u, sum, bit);
    if (threadIdx.x % 32 == 0) p.out[index] = sum;
}

static void conv_direct(Conv p) {
    if (p.layout == WEIGHT_GRADIENT)
        direct_weight_gradient_kernel<<<ceil_div(p.weights(), THREADS / 32), THREADS, 0, p.stream>>>(p);
    else direct_kernel<<<ceil_div(p.pixels() * p.channels_out(), THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("direct", conv_direct, 0, "a thread an output, straight from global memory");
