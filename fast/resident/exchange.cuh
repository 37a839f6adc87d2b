// The exchange: partial logits go to each image's owner, and its gradient comes back to every block.
//
// Image i's owner is head warp i / blocks of block i % blocks. Nobody can get a step ahead of its reader, since sending
// the next fragment needs the gradient to this one. So one place for each fragment is enough.
#ifndef FAST_RESIDENT_EXCHANGE_CUH
#define FAST_RESIDENT_EXCHANGE_CUH

#include "layout.cuh"

// In a cluster, a fragment goes straight into the reader's shared memory, and an mbarrier there counts its bytes.
struct ClusterExchange {
    Shared &s;
    int warp, lane;

    __device__ ClusterExchange(Shared &s, const Resident &, int warp) : s(s), warp(warp), lane(threadIdx.x % 32) {}
    __device__ void begin_step(bool is_owner, bool has_images) const {
        if (lane == 0 && is_owner) mbarrier_expect(&s.partials_ready[warp], sizeof s.partials[0]);
        if (lane == 0 && has_images) mbarrier_expect(&s.gradients_ready[warp], 8 * sizeof s.gradients[0]);
    }
    __device__ void send_partial(int image, float4 fragment, int) const {
        int owner = image / CLUSTER_BLOCKS;
        store_to_block(&s.partials[owner][blockIdx.x][lane % 4], fragment, &s.partials_ready[owner],
                       image % CLUSTER_BLOCKS);
    }
    // Lane 4g + q gets the sum of the fragments q from blocks g, g + 8, ...
    __device__ float4 receive_partials(int, int step) const {
        mbarrier_wait(&s.partials_ready[warp], step);
        return s.partials[warp][lane / 4][lane % 4] + s.partials[warp][lane / 4 + 8][lane % 4];
    }
    __device__ void send_gradient(int image, float4 fragment, int) const {
        for (int half = 0; half < 2; half++)
            store_to_block(&s.gradients[image][lane % 4], fragment, &s.gradients_ready[image / 8], 8 * half + lane / 4);
    }
    // Lane 4g + q gets fragment q of this warp's image g, in each group.
    __device__ void receive_gradients(float4 (&fragments)[1], int step) const {
        mbarrier_wait(&s.gradients_ready[warp], step);
        fragments[0] = s.gradients[8 * warp + lane / 4][lane % 4];
    }
};

// Without one, fragments go through L2. Each float carries the step's parity in its lowest bit, so a reader can tell a
// new one from the last step's by looking at it: there is no flag to wait for, and so no fence before the flag.
struct L2Exchange {
    const Resident &p;
    int warp, lane;

    __device__ L2Exchange(Shared &, const Resident &p, int warp) : p(p), warp(warp), lane(threadIdx.x % 32) {}
    __device__ void send(uint4 *to, float4 v, int step) const {
        auto stamp = [&](float x) { return (__float_as_uint(x) & ~1u) | ((p.first_step + step) & 1); };
        store_to_l2(to, {stamp(v.x), stamp(v.y), stamp(v.z), stamp(v.w)});
    }
    template <int N>
    __device__ void receive(float4 (&fragments)[N], const uint4 *from, int stride, int count, int step) const {
        uint32_t now = p.first_step + step, stale;
        uint4 v[N];
        for (int i = 0; i < N; i++) v[i] = {};
        do {
            for (int i = 0; i < N; i++)
                if (i < count) v[i] = load_from_l2(from + i * stride);
            stale = 0;
            for (int i = 0; i < N; i++)
                if (i < count) stale |= (v[i].x ^ now) | (v[i].y ^ now) | (v[i].z ^ now) | (v[i].w ^ now);
        } while (__any_sync(ALL_LANES, opaque(stale) & 1));
        for (int i = 0; i < N; i++) fragments[i] = *(float4 *)&v[i];
    }
    __device__ void begin_step(bool, bool) const {}
    __device__ void send_partial(int image, float4 fragment, int step) const {
        send(&p.slots[image].partials[blockIdx.x][lane % 4], fragment, step);
    }
    __device__ float4 receive_partials(int image, int step) const {
        float4 v[MAX_BLOCKS / 8];
        receive(v, &p.slots[image].partials[lane / 4][lane % 4], 8 * 4, ceil_div(gridDim.x - lane / 4, 8), step);
        return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
    }
    __device__ void send_gradient(int image, float4 fragment, int step) const {
        if (lane < 4) send(&p.slots[image].gradient[lane], fragment, step);
    }
    __device__ void receive_gradients(float4 (&fragments)[MAX_GROUPS], int step) const {
        receive(fragments, &p.slots[8 * warp + lane / 4].gradient[lane % 4], 32 * sizeof(ExchangeSlot) / sizeof(uint4),
                p.groups, step);
    }
};

#endif
