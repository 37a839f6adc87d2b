// The loss, fused: with its softmax, and for few classes with the whole last layer.
#ifndef FAST_LAYERS_LOSS_CUH
#define FAST_LAYERS_LOSS_CUH

#include "epilogue.cuh"

// A whole warp works on one row.
__device__ static void crossentropy_row(const Crossentropy &p, size_t row, int label, const float *logits,
                                        float *dlogits) {
    float top, sum = sum_of_exponentials(&top, logits, p.cols), log_sum = logf(sum), loss = 0;
    for (int j = threadIdx.x % 32; j < p.cols; j += 32) {
        float wanted = target(j, label, p.smoothing, p.cols);
        loss += loss_term(logits[j] - top - log_sum, wanted);
        dlogits[j] = label < 0 ? 0 : loss_gradient(expf(logits[j] - top) / sum, wanted);
    }
    loss = warp_sum(loss);
    if (threadIdx.x % 32 == 0) p.losses[row] = label < 0 ? 0 : loss;
}

__global__ static void fused_loss_kernel(Crossentropy p) {
    size_t row = thread_number() / 32;
    if (row < (size_t)p.rows)
        crossentropy_row(p, row, p.labels[row], p.logits + row * p.cols, p.dlogits + row * p.cols);
}

static void crossentropy_fused(Crossentropy p) { fused_loss_kernel<<<ceil_div(p.rows, 4), 4 * 32, 0, p.stream>>>(p); }
VERSION("fused", crossentropy_fused, IS_DEFAULT | FUSED, "a warp a row: softmax, loss and gradient in one kernel");

// With few classes, the last layer is too little work to be worth three kernels. Here a block takes one image from x
// (K) to its logits (a warp a class), its loss, and back to the input gradient, which e finishes. The weights w
// (classes,K) are the fp32 ones.
const int MAX_HEAD_CLASSES = 32;
__global__ static void head_kernel(Crossentropy p, Operand x, Epilogue e, Operand dlogits, const float *w,
                                   const float *bias, int K) {
    __shared__ float logits[MAX_HEAD_CLASSES], d[MAX_HEAD_CLASSES];
    int row = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    wait_for_previous_kernel();
    int label = p.labels[row];
    float sum = lane == 0 ? bias[warp] : 0;
#pragma unroll 2
    for (int k = 4 * lane; k < K; k += 4 * 32) {
        Four<float> weights = load4(w + warp * K + k, K - k), inputs = as_floats(load4(x, row, k, K - k), x.precision);
        for (int j = 0; j < 4; j++) sum += weights.at[j] * inputs.at[j];
    }
    sum = warp_sum(sum);
    if (lane == 0) logits[warp] = sum;
    __syncthreads(); // the logits are in
    if (warp == 0) crossentropy_row(p, row, label, logits, d);
    __syncthreads(); // their gradient is in
    if (warp == p.cols - 1 && lane < p.cols) store4(dlogits, row, lane, {{d[lane]}}, 1);
    for (int k = threadIdx.x; k < K; k += blockDim.x) {
        Inputs4 loaded = begin4(e, row, k, 1);
        float gradient = 0;
#pragma unroll 10
        for (int c = 0; c < p.cols; c++) gradient += d[c] * w[c * K + k];
        finish4<INPUT_GRADIENT>(e, {}, loaded, {{gradient}}, row, k, 1);
    }
}

#endif
