// The forward pass of attention. What mlpc/ops.cuh says of every op holds here too.
#ifndef DEV_ATTENTION_OP_CUH
#define DEV_ATTENTION_OP_CUH

#include "mlpc/ops.cuh"

#include <cuda_fp16.h>

const int MAX_HEAD_SIZE = 128;

// out = softmax(q k^T / sqrt(size)) v, for each head alone. Every array is (heads,tokens,size), and size is a multiple
// of 8. So a token's output is a weighted mean of all the tokens' values, and a value weighs more, the better its key
// matches that token's query. If causal, a token sees only itself and those before it.
struct Attention {
    static constexpr const char *OP = "attention";
    float *out;
    const __half *q, *k, *v;
    bool causal;
    int heads, tokens, size;
    void *workspace;
    cudaStream_t stream;

    HOST_DEVICE float scale() const { return 1 / sqrtf((float)size); }
    // How many keys a query sees, from the first on.
    HOST_DEVICE int keys_seen_by(int query) const { return causal && query < tokens ? query + 1 : tokens; }
};

#endif
