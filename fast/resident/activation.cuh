// A hidden layer's activation and dropout, which the blocks that receive its sums apply.
#ifndef FAST_RESIDENT_ACTIVATION_CUH
#define FAST_RESIDENT_ACTIVATION_CUH

#include "../activations.cuh"
#include "exchange.cuh"

// A piece whose first column is 1: a slice that holds only the next layer's input for its bias.
__device__ inline uint4 bias_piece() { return {lane_number() % 4 ? 0 : pack(1, 0), 0, 0, 0}; }

struct Activation {
    int kind, layer, units;
    bool relu;           // the trainer's formula is ReLU, and there is no dropout
    int first_turn_past; // this warp's first piece that has columns beyond the last unit

    __device__ static int unit_of(int col, int i) { return col + Strip::col(i / 2 * 4 + i % 2); }

    // By the trainer's formulas. This lane has image `row`, and the slice starts at unit `col`.
    __device__ uint4 by_formula(uint4 &slopes, uint4 sums, int row, int col, const Hyperparams &h) const {
        float z[8], x[8], slope[8];
        for (int i = 0; i < 8; i++) z[i] = i % 2 ? unpack((&sums.x)[i / 2]).y : unpack((&sums.x)[i / 2]).x;
        activate(x, slope, z, kind);
#pragma unroll
        for (int i = 0; i < 8 && h.dropout > 0; i++) {
            float scale = dropout_scale(&h, layer, row, unit_of(col, i));
            x[i] *= scale, slope[i] *= scale;
        }
        for (int i = 0; i < 8; i++)
            if (unit_of(col, i) >= units) x[i] = (float)(unit_of(col, i) == units), slope[i] = 0;
        slopes = {pack(slope[0], slope[1]), pack(slope[2], slope[3]), pack(slope[4], slope[5]),
                  pack(slope[6], slope[7])};
        return {pack(x[0], x[1]), pack(x[2], x[3]), pack(x[4], x[5]), pack(x[6], x[7])};
    }

    // Receives the sums, leaves their slopes in the receiver's pieces, and calls use(number, piece) with the next
    // layer's input. In that, column `units` is the 1 for the bias. where(number) is this lane's image, and the piece's
    // first unit.
    template <bool ROOMY = false, class Where, class Use>
    __device__ void receive(const Receiver &from, const uint4 *messages, uint32_t parity, const Hyperparams &h,
                            Where where, Use use) const {
        if (relu)
            return from.receive<ROOMY>(messages, parity, [&](int number, uint4 z) {
                uint4 x = {relu_pair(z.x), relu_pair(z.y), relu_pair(z.z), relu_pair(z.w)};
                if (number >= first_turn_past) // where the sums are 0
                    for (int i = 0, col = units / SLICE * SLICE; i < 4; i++)
                        (&x.x)[i] |= pack(unit_of(col, 2 * i) == units, unit_of(col, 2 * i + 1) == units);
                use(number, x);
                from.store(number, {relu_slopes(z.x), relu_slopes(z.y), relu_slopes(z.z), relu_slopes(z.w)});
            });
        from.receive(messages, parity);
#pragma unroll 1
        for (int number = 0; number < from.count; number++) {
            uint4 slopes;
            int2 at = where(number);
            use(number, by_formula(slopes, load_piece(from.place(number)), at.x, at.y, h));
            from.store(number, slopes);
        }
    }
};

__device__ inline uint4 times_slopes(uint4 dx, uint4 by) {
    return {multiply_pairs(dx.x, by.x), multiply_pairs(dx.y, by.y), multiply_pairs(dx.z, by.z),
            multiply_pairs(dx.w, by.w)};
}

#endif
