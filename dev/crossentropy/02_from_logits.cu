// The probabilities were only a detour: log softmax = logit - max - log(sum), which is safe for any logit. So a thread
// makes a row's loss and gradient straight from its logits, in one launch where there were three. It still walks the
// row alone; `fused` in train_mlp.cu gives each row a warp.
#include "target.cuh"

__global__ void from_logits_kernel(Crossentropy p) {
    size_t row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= (size_t)p.rows) return;
    const float *logits = p.logits + row * p.cols;
    int label = p.labels[row];
    float row_max = -INFINITY, sum = 0, loss = 0;
    for (int j = 0; j < p.cols; j++) row_max = fmaxf(row_max, logits[j]);
    for (int j = 0; j < p.cols; j++) sum += expf(logits[j] - row_max);
    float log_sum = logf(sum);
    for (int j = 0; j < p.cols; j++) {
        float log_prob = logits[j] - row_max - log_sum, target_prob = target(p, j, label);
        loss -= target_prob * log_prob;
        p.dlogits[row * p.cols + j] = label < 0 ? 0 : expf(log_prob) - target_prob;
    }
    p.losses[row] = label < 0 ? 0 : loss;
}

static void crossentropy_from_logits(Crossentropy p) {
    from_logits_kernel<<<ceil_div(p.rows, THREADS), THREADS, 0, p.stream>>>(p);
}

VERSION("from_logits", crossentropy_from_logits, FUSED, "a thread a row; never stores the probabilities");
