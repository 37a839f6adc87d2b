// The step's one exchange, in its two forms. Every block sends its partial sums of an image's logits to that image's
// owner, and the owner sends their gradient back to all. Lane 4g + q handles classes column_of(0..3) of each group.
#ifndef FAST_RESIDENT_SHALLOW_EXCHANGE_CUH
#define FAST_RESIDENT_SHALLOW_EXCHANGE_CUH

#include "layout.cuh"

namespace shallow {

// In a cluster, blocks write into each other's shared memory, and an mbarrier there counts the bytes.
template <class V>
struct ClusterExchange {
    Shared<V> &s;
    const Arguments &p;
    int warp, g, q;

    __device__ static int blocks() { return CLUSTER_BLOCKS; }
    __device__ bool is_owner() const { return warp < V::TILES; }

    __device__ void begin_step(bool has_images) const {
        if (g + q == 0 && is_owner()) mbarrier_expect(&s.partials_ready[warp], sizeof s.partials[0]);
        if (g + q == 0 && has_images)
            mbarrier_expect(&s.gradients_ready[warp], 8 * V::GROUPS * sizeof s.gradients[0][0]);
    }
    __device__ void send_partial(int image, int group, float4 logits, int) const {
        store_to_block(&s.partials[image / CLUSTER_BLOCKS][group][blockIdx.x][q], logits,
                       &s.partials_ready[image / CLUSTER_BLOCKS], image % CLUSTER_BLOCKS);
    }
    // Lane 4g + q gets the sum from blocks g, g + 8, and so on.
    __device__ void receive_partials(float4 (&z)[V::GROUPS], int, int step) const {
        mbarrier_wait(&s.partials_ready[warp], step);
        for (int c = 0; c < V::GROUPS; c++) z[c] = s.partials[warp][c][g][q] + s.partials[warp][c][g + 8][q];
    }
    __device__ void send_gradient(int image, int group, float4 dlogits, int) const {
        for (int half = 0; half < 2; half++)
            store_to_block(&s.gradients[group][image][q], dlogits, &s.gradients_ready[image / 8], 8 * half + g);
    }
    // For this warp's image g, in each pass.
    __device__ void receive_gradients(float4 (&dlogits)[1][V::GROUPS], int step) const {
        mbarrier_wait(&s.gradients_ready[warp], step);
        for (int c = 0; c < V::GROUPS; c++) dlogits[0][c] = s.gradients[c][8 * warp + g][q];
    }
};

// Without one, they write to L2 and poll it. As in ../exchange.cuh, 16 bytes carry the step's parity in their lowest
// bit.
template <class V>
struct L2Exchange {
    static_assert(V::GROUPS == 1);
    Shared<V> &s;
    const Arguments &p;
    int warp, g, q;

    __device__ static int blocks() { return (int)gridDim.x; }
    __device__ bool is_owner() const { return warp * blocks() + (int)blockIdx.x < V::ROWS * passes_of<V>(p); }

    __device__ void send(uint4 *to, float4 v, int step) const {
        store_to_l2(to, {(__float_as_uint(v.x) & ~1u) | ((p.first_step + step) & 1), __float_as_uint(v.y),
                         __float_as_uint(v.z), __float_as_uint(v.w)});
    }
    // Waits for `count` messages. The others are 0.
    template <int MOST>
    __device__ void receive(float4 (&messages)[MOST], const uint4 *from, int stride, int count, int step) const {
        uint32_t now = p.first_step + step, stale;
        uint4 v[MOST] = {};
        do {
            for (int i = 0; i < MOST; i++)
                if (i < count) v[i] = load_from_l2(from + i * stride);
            stale = 0;
            for (int i = 0; i < MOST; i++)
                if (i < count) stale |= v[i].x ^ now;
        } while (__any_sync(ALL_LANES, opaque(stale) & 1));
        for (int i = 0; i < MOST; i++) messages[i] = *(float4 *)&v[i];
    }

    __device__ void begin_step(bool) const {}
    __device__ void send_partial(int image, int, float4 logits, int step) const {
        send(&p.messages[image].partials[blockIdx.x][q], logits, step);
    }
    __device__ void receive_partials(float4 (&z)[1], int image, int step) const {
        float4 v[MAX_BLOCKS / 8];
        receive(v, &p.messages[image].partials[g][q], 8 * 4, ceil_div(blocks() - g, 8), step);
        z[0] = ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
    }
    __device__ void send_gradient(int image, int, float4 dlogits, int step) const {
        if (g == 0) send(&p.messages[image].gradient[q], dlogits, step);
    }
    __device__ void receive_gradients(float4 (&dlogits)[V::PASSES][1], int step) const {
        float4 v[V::PASSES];
        receive(v, &p.messages[8 * warp + g].gradient[q], V::ROWS * sizeof(Messages) / sizeof(uint4), passes_of<V>(p),
                step);
        for (int pass = 0; pass < V::PASSES; pass++) dlogits[pass][0] = v[pass];
    }
};

template <class V>
using Exchange = std::conditional_t<V::IN_CLUSTER, ClusterExchange<V>, L2Exchange<V>>;

} // namespace shallow

#endif
