// The head: from the parts of the logits to the loss, and back to the last hidden layer's dz, in one kernel. With few
// classes, the last layer is too little work to be worth kernels of its own.
#ifndef FAST_LAYERS_HEAD_CUH
#define FAST_LAYERS_HEAD_CUH

#include "epilogue.cuh"

struct Head {
    const float *logit_parts; // as in Products
    int parts;
    const float *bias;
    Operand w, dlogits, slopes, dz; // w has rows of zeros, up to a multiple of 16
    int units;
    bool relu;
};

// A block takes 4 images, and a thread 4 units of each at a time. The warps share the adding of the parts. Then each
// does the softmax, which is quicker than passing it on: 8 lanes an image, and a lane two of every 16 classes.
template <class T, Precision P>
__global__ static void __launch_bounds__(BLOCK, P == FP32 ? 1 : 2) head_kernel(Crossentropy p, Head h) {
    const int SETS = MAX_HEAD_CLASSES / 16;
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, warps = blockDim.x / 32, ld = round_up(p.cols, 16);
    int first = 4 * blockIdx.x, row = first + lane / 8, pair = lane % 8 * 2,
        n = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
    auto *sums = (float2(*)[SETS][32])shared_memory(16);
    auto *d = (Four<float>(*)[MAX_HEAD_CLASSES])(sums + warps); // each warp's copy, for the 4 images
    auto for_sets = [&](auto each) {
#pragma unroll
        for (int set = 0; set < SETS; set++) {
            if (set && 16 * set >= p.cols) break;
            each(set, 16 * set + pair);
        }
    };
    Packed<T> w[16], slopes[4];
    auto load_weights = [&](int from) {
        const Packed<T> *at = four_at<T>(h.w, from, n);
#pragma unroll
        for (int c = 0; c < 16; c++, at += h.w.ld / 4u)
            if (from + c / 2 * 2 < p.cols) w[c] = *at;
    };
    auto load_slopes = [&] {
        for (int i = 0; i < 4; i++) slopes[i] = *four_at<T>(h.slopes, min(first + i, p.rows - 1), n);
    };

    int label = row < p.rows ? p.labels[row] : -1;
    size_t apart = (size_t)round_up(p.rows, 16) * ld;
    float2 z[SETS];
    for_sets([&](int set, int c) { z[set] = !warp && c < p.cols ? *(const float2 *)(h.bias + c) : float2{}; });
    if (n < h.units) load_weights(0);
    wait_for_previous_kernel(); // which wrote none of those
    if (n < h.units) load_slopes();
#pragma unroll 1
    for (int part = warp; part < h.parts; part += 4 * warps) {
        const float *from = h.logit_parts + part * apart + row * ld;
        float2 loaded[SETS][4];
        for_sets([&](int set, int c) {
            for (int j = 0; j < 4; j++)
                loaded[set][j] =
                    part + j * warps < h.parts ? *(const float2 *)(from + j * warps * apart + c) : float2{};
        });
        for_sets([&](int set, int) {
            for (float2 more : loaded[set]) z[set].x += more.x, z[set].y += more.y;
        });
    }
    for_sets([&](int set, int) { sums[warp][set][lane] = z[set]; });
    __syncthreads(); // the warps' sums are in
    if (n - 4 * lane >= h.units) return;

    float top = -INFINITY, total = 0, logits[SETS][2], odds[SETS][2], dlogits[SETS][2];
    for_sets([&](int set, int c) {
        float2 sum = {};
        for (int i = 0; i < BLOCK / 32; i++)
            if (i < warps) sum.x += sums[i][set][lane].x, sum.y += sums[i][set][lane].y;
        logits[set][0] = c < p.cols ? sum.x : -INFINITY, logits[set][1] = c + 1 < p.cols ? sum.y : -INFINITY;
        top = fmaxf(top, fmaxf(logits[set][0], logits[set][1]));
    });
    top = warp_max(top, 8);
    for_sets([&](int set, int) {
        for (int j = 0; j < 2; j++) total += odds[set][j] = expf(logits[set][j] - top);
    });
    total = warp_sum(total, 8);
    for_sets([&](int set, int c) {
        for (int j = 0; j < 2; j++) {
            float gradient = loss_gradient(odds[set][j] / total, target(c + j, label, p.smoothing, p.cols));
            d[warp][c + j].at[lane / 8] = dlogits[set][j] = label < 0 || c + j >= p.cols ? 0 : gradient;
        }
    });
    if (warp == 0 && blockIdx.y == 0) {
        float loss = 0, log_total = logf(total);
        for_sets([&](int set, int c) {
            for (int j = 0; j < 2; j++)
                if (c + j < p.cols && row < p.rows) {
                    loss += loss_term(logits[set][j] - top - log_total, target(c + j, label, p.smoothing, p.cols));
                    store4({h.dlogits.at, h.dlogits.ld, P}, row, c + j, {{dlogits[set][j]}}, 1);
                }
        });
        loss = warp_sum(loss, 8);
        if (pair == 0 && row < p.rows) p.losses[row] = label < 0 ? 0 : loss;
    }
    __syncwarp();

    while (n < h.units) {
        Four<float> dx[4] = {};
#pragma unroll 1
        for (int from = 0; from < p.cols; from += 16) {
            if (from) load_weights(from);
#pragma unroll
            for (int c = 0; c < 16; c++) {
                if (from + c / 2 * 2 >= p.cols) break;
                Four<float> weights = unpack4(w[c], P), gradients = d[warp][from + c];
                for (int i = 0; i < 16; i++) dx[i / 4].at[i % 4] += gradients.at[i / 4] * weights.at[i % 4];
            }
        }
        for (int i = 0; i < 4; i++)
            if (first + i < p.rows) *four_at<T>(h.dz, first + i, n) = times_slopes<T>(dx[i], slopes[i], h.relu, P);
        n += 4 * blockDim.x * gridDim.y;
        if (n < h.units) load_weights(0), load_slopes();
    }
}

// As many threads as the GPU holds at once.
static void launch_head(Crossentropy p, Head h) {
    int blocks = ceil_div(p.rows, 4), warps_each = max_int(1, 16 * gpu.multiprocessors / blocks);
    int warps = min_int(min_int(BLOCK / 32, warps_each), max_int(ceil_div(h.units, 128), ceil_div(h.parts, 4)));
    dim3 grid(blocks, min_int(warps_each / warps, ceil_div(h.units, 128 * warps)));
    auto kernel = h.w.precision == FP16   ? head_kernel<uint16_t, FP16>
                  : h.w.precision == BF16 ? head_kernel<uint16_t, BF16>
                                          : head_kernel<float, FP32>;
    launch_early(kernel, grid, 32 * warps, warps * MAX_HEAD_CLASSES * 2 * sizeof(Four<float>), p.stream, p, h);
}

#endif
