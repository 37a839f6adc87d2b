// A head: a block that takes 8 images from the last hidden layer's sums, through the last layer and the loss, and
// back to the gradient at those sums. Doing all that in one place saves two exchanges.
//
// The warps take the hidden units' slices in turn, and lane 4g + q has image g. Only the logits need the whole block.
#ifndef FAST_RESIDENT_HEAD_CUH
#define FAST_RESIDENT_HEAD_CUH

#include "activation.cuh"
#include "arguments.cuh"
#include "phase_clock.cuh"

// A lane's classes: four of every 16, as the tensor cores leave them. GROUPS is how many sixteens there are.
template <int GROUPS>
struct Logits {
    float z[4 * GROUPS], wanted[4 * GROUPS], floor[4 * GROUPS],
        log_total;             // floor: -infinity beyond the last class, else 0
    uint32_t real[2 * GROUPS]; // a mask for each pair: no bits beyond the last class

    __device__ static int class_of(int i) { return i / 2 * 8 + lane_number() % 4 * 2 + i % 2; }

    __device__ float exponentials(float (&e)[4 * GROUPS], float top) const {
        float total = 0;
        for (int i = 0; i < 4 * GROUPS; i++) e[i] = quick_exp(z[i] - top);
        for (int i = 0; i < 4 * GROUPS; i += 4) total += (e[i] + e[i + 1]) + (e[i + 2] + e[i + 3]);
        return warp_sum(total, 4);
    }

    // The gradient at the logits, in pairs.
    __device__ void gradient(uint32_t (&pairs)[2 * GROUPS], int label) {
        float e[4 * GROUPS], top = 0, total = exponentials(e, 0);
        // Shifting by the maximum costs two shuffles on the critical path, so it is done only if the plain sum is out
        // of range.
        if (__any_sync(ALL_LANES, !(total > 1e-20f && total < 1e20f))) {
            top = z[0];
            for (int i = 1; i < 4 * GROUPS; i++) top = fmaxf(top, z[i]);
            total = exponentials(e, top = warp_max(top, 4));
        }
        float scale = quick_reciprocal(total);
        for (int i = 0; i < 4 * GROUPS; i++) e[i] = loss_gradient(e[i] * scale, wanted[i]);
        for (int i = 0; i < 2 * GROUPS; i++) pairs[i] = pack(e[2 * i], e[2 * i + 1]) & real[i] & (label < 0 ? 0 : ~0u);
        log_total = top + __logf(total);
    }

    __device__ float loss() const {
        float sum = 0;
        for (int i = 0; i < 4 * GROUPS; i++) sum += floor[i] < 0 ? 0 : loss_term(z[i] - log_total, wanted[i]);
        return warp_sum(sum, 4);
    }
};

// sums += x w^T for one slice, whose weights start at w. Only the top 8 of the product's 16 rows are used.
template <int GROUPS>
__device__ void add_logits(float4 (&sums)[2 * GROUPS], uint4 x, int w, int groups) {
#pragma unroll
    for (int i = 0; i < 2 * GROUPS && (i < 2 || i < 2 * groups); i++) {
        uint4 v = load_at<false>(w + i * RESIDENT_WARPS * PIECE_BYTES);
        mma(sums[i], {x.x, 0, x.y, 0}, v.x, v.y);
        mma(sums[i], {x.z, 0, x.w, 0}, v.z, v.w);
    }
}

// dx = dlogits w, for one slice
template <int GROUPS>
__device__ uint4 input_gradient(const uint32_t (&dlogits)[2 * GROUPS], int w, int groups) {
    Strip dx = {};
#pragma unroll
    for (int i = 0; i < GROUPS && (i == 0 || i < groups); i++) {
        uint4 top = load_at<true>(w + 2 * i * RESIDENT_WARPS * PIECE_BYTES),
              bottom = load_at<true>(w + (2 * i + 1) * RESIDENT_WARPS * PIECE_BYTES);
        for (int j = 0; j < 4; j++)
            mma(dx.blocks[j], {dlogits[2 * i], 0, dlogits[2 * i + 1], 0}, (&top.x)[j], (&bottom.x)[j]);
    }
    return dx.piece(0);
}

// GROUPS is at least as many sixteens as there are classes.
template <int GROUPS>
__device__ void run_head(const Resident &p, int index, int warp) {
    const int TURN = RESIDENT_WARPS * PIECE_BYTES; // from a warp's piece to its next
    int last = p.shape.layers - 1, classes = p.shape.width[last + 1], pieces = p.rows / 8;
    int groups = GROUPS == 1 ? 1 : opaque(class_pieces(&p.shape) / 2);
    int slices = unit_slices(&p.shape, last - 1), all_slices = input_slices(&p.shape, last);
    int first_row = 8 * index, row = opaque(first_row + lane_number() / 4);

    // Shared memory: the weights; the sums, and then their slopes; and each warp's partial logits.
    int w = 0, sums = w + ceil_div(all_slices, RESIDENT_WARPS) * 2 * groups * TURN;
    int partials = opaque(sums + ceil_div(slices, RESIDENT_WARPS) * TURN + 16 * lane_number());
    int my_w = opaque(w + warp * PIECE_BYTES + along_piece());
    Receiver weights(w, p.last_w, p.last_w.place(0), 0, warp);
    weights.count = opaque(ceil_div(all_slices - warp, RESIDENT_WARPS) * 2 * groups);
    Receiver from_below(sums, p.z[last - 1], p.z[last - 1].place(0) + 4 * first_row, slices, warp, pieces);
    int mine = 4 * first_row + 32 * pieces * warp; // this warp's first slice of these images, in any message
    int up = opaque(p.last_x.place(0) + mine), down = opaque(p.dz[last - 1].place(0) + mine),
        logits_up = opaque(p.dz[last].place(0) + 4 * first_row);
    bool has_bias_slice = opaque(all_slices > slices && slices % RESIDENT_WARPS == warp);
    Activation activation = {p.activation, last - 1, p.shape.width[last], p.relu,
                             ceil_div(p.shape.width[last] / SLICE - warp, RESIDENT_WARPS)};
    Logits<GROUPS> logits;
    for (int i = 0; i < 4 * GROUPS; i++) logits.floor[i] = logits.class_of(i) < classes ? 0 : -INFINITY;
    for (int i = 0; i < 2 * GROUPS; i++)
        logits.real[i] =
            opaque((logits.floor[2 * i] < 0 ? 0 : 0xffff) | (logits.floor[2 * i + 1] < 0 ? 0 : 0xffff0000));

    PhaseClock clock = {index == 0 && threadIdx.x == 0 && p.cycles ? p.cycles + MAX_PHASES : NULL};
    int next_label = p.labels[row];
#pragma unroll 1
    for (int step = 0; step < p.steps; step++) {
        uint32_t parity = (p.first_step + step) & 1;
        Hyperparams h = p.hyperparams[step];
        int label = next_label;
        if (step + 1 < p.steps) next_label = p.labels[(step + 1) * p.rows + row];
        for (int i = 0; i < 4 * GROUPS; i++)
            logits.wanted[i] = opaque(target(logits.class_of(i), label, p.smoothing, classes));

        float4 partial[2 * GROUPS] = {};
        weights.receive_whole<2 * LOADS_IN_FLIGHT>(p.messages, parity);
        __syncwarp(); // the warp's weights are in
        if (has_bias_slice)
            add_logits<GROUPS>(partial, bias_piece(), my_w + from_below.count * 2 * groups * TURN, groups);
        clock.end(0);
        activation.receive<GROUPS == 1, GROUPS == 1>(
            from_below, p.messages, parity, h,
            [&](int i) {
                return int2{row, SLICE * (warp + i * RESIDENT_WARPS)};
            },
            [&](int i, uint4 x) {
                add_logits<GROUPS>(partial, x, my_w + i * 2 * groups * TURN, groups);
                send(p.messages + (up + i * from_below.stride), x, parity);
            });
        float4 *shared = (float4 *)(dynamic_shared + partials);
#pragma unroll
        for (int i = 0; i < GROUPS; i++)
            if (i < groups)
                shared[32 * (i * RESIDENT_WARPS + warp)] = {partial[2 * i].x, partial[2 * i].y, partial[2 * i + 1].x,
                                                            partial[2 * i + 1].y};
        __syncthreads(); // the partial logits are in
        clock.end(1);

        // Every warp does the softmax, which leaves the gradient where its next product wants it.
        for (int i = 0; i < 4 * GROUPS; i++) logits.z[i] = logits.floor[i];
#pragma unroll
        for (int i = 0; i < GROUPS; i++) {
            if (i >= groups) break;
            float4 v[RESIDENT_WARPS];
            for (int from = 0; from < RESIDENT_WARPS; from++) v[from] = shared[32 * (i * RESIDENT_WARPS + from)];
            for (int j = 0; j < 4; j++) {
                auto at = [&](int from) { return (&v[from].x)[j]; };
                logits.z[4 * i + j] += ((at(0) + at(1)) + (at(2) + at(3))) + ((at(4) + at(5)) + (at(6) + at(7)));
            }
        }
        uint32_t dlogits[2 * GROUPS];
        logits.gradient(dlogits, label);
        clock.end(2);

#pragma unroll
        for (int i = 0; i < 2 * GROUPS; i += 4)
            if (warp == RESIDENT_WARPS - 1 && i < 2 * groups)
                send(p.messages + (logits_up + i * p.rows),
                     {dlogits[i], dlogits[i + 1], GROUPS > 1 ? dlogits[(i + 2) % (2 * GROUPS)] : 0,
                      GROUPS > 1 ? dlogits[(i + 3) % (2 * GROUPS)] : 0},
                     parity);
        auto gradient_of = [&](int i) {
            return times_slopes(input_gradient<GROUPS>(dlogits, my_w + i * 2 * groups * TURN, groups),
                                load_piece(from_below.place(i)));
        };
        auto send_down = [&](int i, uint4 dz) { send(p.messages + (down + i * from_below.stride), dz, parity); };
        if (from_below.count % 2) send_down(0, gradient_of(0));
#pragma unroll 1
        for (int i = from_below.count % 2; i < from_below.count; i += 2) { // two at a time hide each other's waits
            uint4 first = gradient_of(i), second = gradient_of(i + 1);
            send_down(i, first), send_down(i + 1, second);
        }
        clock.end(3);
        if (warp == 0) {
            float loss = logits.loss();
            if (label >= 0 && lane_number() % 4 == 0) p.losses[step * p.batch + row] = loss;
        }
        __syncthreads(); // every warp is done with the weights and the partial logits
    }
}

#endif
