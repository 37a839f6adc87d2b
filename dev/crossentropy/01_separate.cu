// As a framework does it: softmax has run, one kernel makes the losses, and another the gradient. Three launches, and
// the probabilities go out to memory and come back twice.
#include "target.cuh"

// A thread a row. A small probability rounds to 0 and has no logarithm; the largest never does, and the logarithms of
// the others differ from its own as their logits do.
__global__ void loss_kernel(Crossentropy p) {
    size_t row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= (size_t)p.rows) return;
    const float *logits = p.logits + row * p.cols;
    int label = p.labels[row], best = 0;
    for (int j = 1; j < p.cols; j++) best = logits[j] > logits[best] ? j : best;
    float log_best = logf(p.probs[row * p.cols + best]), loss = 0;
    for (int j = 0; j < p.cols; j++) loss -= target(p, j, label) * (logits[j] - logits[best] + log_best);
    p.losses[row] = label < 0 ? 0 : loss;
}

// A thread an element.
__global__ void gradient_kernel(Crossentropy p) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= p.rows * p.cols) return;
    int label = p.labels[i / p.cols];
    p.dlogits[i] = label < 0 ? 0 : p.probs[i] - target(p, i % p.cols, label);
}

static void crossentropy_separate(Crossentropy p) {
    loss_kernel<<<ceil_div(p.rows, THREADS), THREADS, 0, p.stream>>>(p);
    gradient_kernel<<<ceil_div(p.rows * p.cols, THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("separate", crossentropy_separate, 0, "one kernel for the losses and one for the gradient");
