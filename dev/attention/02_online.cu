// `three_kernels` stores the scores only because softmax wants their maximum before it can weigh the first. The online
// softmax (Milakov and Gimelshein, 2018) does without: it weighs by the largest score so far, and when a larger one
// comes, shrinks what it has summed by exp(old - new). So one pass over the keys does it all, and no score is stored.
#include "op.cuh"

// Eight lanes share a query. Each holds every eighth element of it, and of its output.
constexpr int THREADS = 256, LANES = 8, EACH = MAX_HEAD_SIZE / LANES;

__global__ void online_kernel(Attention p) {
    int rows = p.heads * p.tokens, row = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
    if (row >= rows) return;
    int lane = threadIdx.x % LANES, query = row % p.tokens, each = p.size / LANES;
    unsigned team = 0xffu << (threadIdx.x % 32 - lane); // the warp's other queries may see more keys, or fewer
    size_t mine = (size_t)row * p.size + lane, head = mine - (size_t)query * p.size;

    float q[EACH], weighted[EACH] = {}, top = -INFINITY, total = 0;
    for (int j = 0; j < EACH; j++) q[j] = j < each ? __half2float(p.q[mine + LANES * j]) * p.scale() : 0;
    for (int key = 0; key < p.keys_seen_by(query); key++) {
        const __half *k = p.k + head + key * p.size, *v = p.v + head + key * p.size;
        float score = 0;
        for (int j = 0; j < EACH; j++)
            if (j < each) score += q[j] * __half2float(k[LANES * j]);
        for (int bit = 1; bit < LANES; bit *= 2) score += __shfl_xor_sync(team, score, bit);

        float new_top = fmaxf(top, score), shrink = expf(top - new_top), weight = expf(score - new_top);
        top = new_top;
        total = total * shrink + weight;
        for (int j = 0; j < EACH; j++)
            if (j < each) weighted[j] = weighted[j] * shrink + weight * __half2float(v[LANES * j]);
    }
    for (int j = 0; j < EACH; j++)
        if (j < each) p.out[mine + LANES * j] = weighted[j] / total;
}

static void attention_online(Attention p) {
    online_kernel<<<ceil_div(p.heads * p.tokens, THREADS / LANES), THREADS, 0, p.stream>>>(p);
}

VERSION("online", attention_online, 0, "one pass over the keys, with a running maximum and sum");
