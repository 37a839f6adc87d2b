// In `online` every query loads every key and value for itself: a load for each multiply-add. Both halves of attention
// are matrix products, so the matmul's cure applies. A block keeps a tile of queries in shared memory, and brings the
// keys and values past it a tile at a time, and each thread works on several queries and keys at once. The softmax
// stays online, with one correction a tile. This is FlashAttention's plan (Dao and others, 2022).
#include "op.cuh"

// Eight lanes share four queries. Of a tile's keys each lane scores four, and of an output it holds every eighth
// element.
constexpr int QUERIES = 32, KEYS = 32, LANES = 8, ROWS = 4, COLS = KEYS / LANES, THREADS = QUERIES / ROWS * LANES;

// Rows `first` onward of a head's (tokens,size) matrix, with 0 beyond its edges.
template <int COUNT, int STRIDE>
__device__ void load_tile(float (&tile)[COUNT][STRIDE], const __half *head, int first, const Attention &p) {
    constexpr int SIZE = STRIDE - 1;
    for (int i = threadIdx.x; i < COUNT * SIZE; i += THREADS) {
        int row = i / SIZE, d = i % SIZE;
        tile[row][d] = first + row < p.tokens && d < p.size ? __half2float(head[(first + row) * p.size + d]) : 0;
    }
}

// SIZE is at least p.size.
template <int SIZE>
__global__ void __launch_bounds__(THREADS) tiled_kernel(Attention p) {
    // One more column puts the elements of a column in different banks. Keys and values take turns in one tile.
    __shared__ float q[QUERIES][SIZE + 1], kv[KEYS][SIZE + 1], weights[QUERIES][KEYS + 1];
    int lane = threadIdx.x % LANES, row = threadIdx.x / LANES * ROWS, first = blockIdx.y * QUERIES;
    size_t head = (size_t)blockIdx.x * p.tokens * p.size;
    float weighted[ROWS][SIZE / LANES] = {}, total[ROWS] = {}, top[ROWS], scale = p.scale();
    for (float &each : top) each = -INFINITY;
    load_tile(q, p.q + head, first, p);

    // A causal block stops at its last query's key, which saves half the work.
    for (int key0 = 0; key0 < p.keys_seen_by(first + QUERIES - 1); key0 += KEYS) {
        load_tile(kv, p.k + head, key0, p);
        __syncthreads(); // the keys are in, and the queries
        float scores[ROWS][COLS] = {};
        for (int d = 0; d < SIZE; d++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < COLS; j++) scores[i][j] += q[row + i][d] * kv[lane + LANES * j][d];

        for (int i = 0; i < ROWS; i++) {
            float new_top = top[i];
            for (int j = 0; j < COLS; j++) {
                bool seen = key0 + lane + LANES * j < p.keys_seen_by(first + row + i);
                scores[i][j] = seen ? scores[i][j] * scale : -INFINITY;
                new_top = fmaxf(new_top, scores[i][j]);
            }
            for (int bit = 1; bit < LANES; bit *= 2) new_top = fmaxf(new_top, __shfl_xor_sync(~0u, new_top, bit));
            float shrink = expf(top[i] - new_top);
            top[i] = new_top;
            total[i] *= shrink; // of this lane's keys only, until the end
            for (float &each : weighted[i]) each *= shrink;
            for (int j = 0; j < COLS; j++) total[i] += weights[row + i][lane + LANES * j] = expf(scores[i][j] - top[i]);
        }

        __syncthreads(); // everyone has read the keys
        load_tile(kv, p.v + head, key0, p);
        __syncthreads(); // the values are in, and the weights
        for (int key = 0; key < KEYS; key++)
            for (int i = 0; i < ROWS; i++)
                for (int j = 0; j < SIZE / LANES; j++)
                    weighted[i][j] += weights[row + i][key] * kv[key][lane + LANES * j];
        __syncthreads(); // everyone has read both
    }

    for (int i = 0; i < ROWS; i++) {
        for (int bit = 1; bit < LANES; bit *= 2) total[i] += __shfl_xor_sync(~0u, total[i], bit);
        for (int j = 0; j < SIZE / LANES; j++)
            if (first + row + i < p.tokens && LANES * j < p.size)
                p.out[head + (first + row + i) * p.size + lane + LANES * j] = weighted[i][j] / total[i];
    }
}

static void attention_tiled(Attention p) {
    auto kernel = p.size <= 16 ? tiled_kernel<16> : p.size <= 64 ? tiled_kernel<64> : tiled_kernel<MAX_HEAD_SIZE>;
    kernel<<<dim3(p.heads, ceil_div(p.tokens, QUERIES)), THREADS, 0, p.stream>>>(p);
}

VERSION("tiled", attention_tiled, 0, "tiles of queries, keys and values in shared memory: FlashAttention's plan");
