// The formula as it is written: a kernel for the scores, one for their softmax, and one for the weighted sum. The
// scores are a (tokens,tokens) matrix for each head, 16 MB at 2,048 tokens, which goes out to memory and comes back.
#include "op.cuh"

constexpr int THREADS = 256;

// Some queries, numbered through all the heads, and their scores (count,tokens).
struct Queries {
    int first, count;
    float *scores;
};

// A thread for each score. A key that the query does not see scores minus infinity, and so gets a weight of 0.
__global__ void scores_kernel(Attention p, Queries queries) {
    int i = blockIdx.x * THREADS + threadIdx.x, row = queries.first + i / p.tokens, key = i % p.tokens;
    if (i >= queries.count * p.tokens) return;
    int query = row % p.tokens;
    const __half *q = p.q + (size_t)row * p.size, *k = p.k + (size_t)(row - query + key) * p.size;
    float score = 0;
    for (int d = 0; d < p.size; d++) score += __half2float(q[d]) * __half2float(k[d]);
    queries.scores[i] = key < p.keys_seen_by(query) ? score * p.scale() : -INFINITY;
}

// A warp for each query turns its scores into weights, in three passes.
__global__ void softmax_kernel(Attention p, Queries queries) {
    int row = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= queries.count) return;
    float *scores = queries.scores + (size_t)row * p.tokens, top = -INFINITY, total = 0;
    for (int key = lane; key < p.tokens; key += 32) top = fmaxf(top, scores[key]);
    for (int bit = 1; bit < 32; bit *= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, bit));
    for (int key = lane; key < p.tokens; key += 32) total += expf(scores[key] - top);
    for (int bit = 1; bit < 32; bit *= 2) total += __shfl_xor_sync(~0u, total, bit);
    for (int key = lane; key < p.tokens; key += 32) scores[key] = expf(scores[key] - top) / total;
}

// A thread for each element of out.
__global__ void weighted_sum_kernel(Attention p, Queries queries) {
    int i = blockIdx.x * THREADS + threadIdx.x, row = queries.first + i / p.size, d = i % p.size;
    if (i >= queries.count * p.size) return;
    const float *weights = queries.scores + (size_t)(i / p.size) * p.tokens;
    const __half *v = p.v + (size_t)(row - row % p.tokens) * p.size;
    float sum = 0;
    for (int key = 0; key < p.tokens; key++) sum += weights[key] * __half2float(v[key * p.size + d]);
    p.out[(size_t)row * p.size + d] = sum;
}

// As many queries at a time as the workspace has room for.
static void attention_three_kernels(Attention p) {
    int rows = p.heads * p.tokens, most = (int)(WORKSPACE_BYTES / sizeof(float)) / p.tokens;
    for (int first = 0; first < rows; first += most) {
        Queries queries = {first, min_int(most, rows - first), (float *)p.workspace};
        scores_kernel<<<ceil_div(queries.count * p.tokens, THREADS), THREADS, 0, p.stream>>>(p, queries);
        softmax_kernel<<<ceil_div(queries.count, THREADS / 32), THREADS, 0, p.stream>>>(p, queries);
        weighted_sum_kernel<<<ceil_div(queries.count * p.size, THREADS), THREADS, 0, p.stream>>>(p, queries);
    }
}

VERSION("three_kernels", attention_three_kernels, 0, "scores, softmax and weighted sum, with the scores in memory");
