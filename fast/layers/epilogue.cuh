// Epilogues: what becomes of a tile's sums while they are still on the chip. Each saves a kernel and a trip to memory.
//
// The sums pass through shared memory, a square box at a time, so that neighbouring lanes finish neighbouring columns.
// An epilogue's load() asks for its other inputs early, which hides the wait, and its finish() does the rest. A small
// product has so few warps that every instruction here adds to its time, so sizes are constants.
#ifndef FAST_LAYERS_EPILOGUE_CUH
#define FAST_LAYERS_EPILOGUE_CUH

#include "../activations.cuh"
#include "warp_sums.cuh"

template <class T>
__device__ Packed<T> *four_at(Operand matrix, int m, int n) {
    return (Packed<T> *)((T *)matrix.at + (size_t)m * matrix.ld + n);
}

__device__ inline void add4(Four<float> &to, Four<float> more) {
    for (int j = 0; j < 4; j++) to.at[j] += more.at[j];
}

// Takes a gradient back through the activation.
template <class T>
__device__ Packed<T> times_slopes(Four<float> sums, Packed<T> slopes, bool relu, Precision precision) {
    Four<float> by = unpack4(slopes, precision);
    for (int j = 0; j < 4; j++) sums.at[j] = relu ? (by.at[j] > 0 ? sums.at[j] : 0) : sums.at[j] * by.at[j];
    return pack4<T>(sums, precision);
}

// The compiler would work the address out afresh at each use, from a register that is slow to read.
__device__ inline char *shared_memory(int alignment) {
    return (char *)__cvta_shared_to_generic(opaque((shared_address(dynamic_shared) + alignment - 1) & -alignment));
}

// The previous kernel may still be reading this product's weights, or using the room for split sums.
__device__ inline void wait_before_storing(const Products &g, const Product &p) {
    if (p.waits == BEFORE_STORING || (p.waits == NEVER && g.tiling.splits > 1)) wait_for_previous_kernel();
}

// A thread's part of a box: four columns from n, in COUNT rows from m that are PACE apart. `rows` counts from m to the
// end of the box or the matrix, and is 0 if the columns are outside.
template <int SIZE>
struct Part {
    static const int LD = SIZE + 8, PACE = 4 * BLOCK / SIZE, COUNT = (SIZE + PACE - 1) / PACE;
    int row = threadIdx.x % BLOCK / (SIZE / 4), col = threadIdx.x % (SIZE / 4) * 4, m, n, rows;
    Four<float> sums[COUNT];

    __device__ void move_to(int box_m, int box_n, int M, int N) {
        m = box_m + row, n = box_n + col, rows = n < N ? min(SIZE - row, M - m) : 0;
    }
    __device__ bool has(int i) const { return i * PACE < rows; }
    __device__ bool is_in_box() const { return SIZE > 16 || row < SIZE; } // the same for a whole warp

    // Adds up the boxes of warps that have shared K.
    template <int SHARES>
    __device__ void read(const float *box) {
        for (int i = 0; i < COUNT && is_in_box(); i++) {
            const float *from = box + (row + i * PACE) * LD + col;
            sums[i] = *(const Four<float> *)from;
            for (int s = 1; s < SHARES; s++) add4(sums[i], *(const Four<float> *)(from + s * SIZE * LD));
        }
    }

    // Each split of K leaves its sums in global memory, and the last to arrive adds them all in their own order, so
    // timing changes no bit. Returns whether this block is that one.
    __device__ bool join_splits(const Products &g) {
        const int FOURS = SIZE * SIZE / 4;
        unsigned splits = g.tiling.splits;
        float4 *parts = (float4 *)g.split_sums + blockIdx.x * splits * FOURS + threadIdx.x;
        for (int i = 0; i < COUNT && is_in_box(); i++)
            parts[blockIdx.y * FOURS + i * BLOCK] = *(float4 *)&sums[i], sums[i] = {};
        __syncthreads(); // the block's sums are stored
        bool last = false;
        if (threadIdx.x == 0)
            __threadfence(), last = atomicInc(&g.arrivals[blockIdx.x], splits - 1) == splits - 1, __threadfence();
        if (!__syncthreads_or(last)) return false;
#pragma unroll 2
        for (unsigned s = 0; s < splits && is_in_box(); s++)
            for (int i = 0; i < COUNT; i++) {
                float4 v = __ldcg(parts + s * FOURS + i * BLOCK);
                add4(sums[i], {{v.x, v.y, v.z, v.w}});
            }
        return true;
    }
};

// For a product with no epilogue.
template <int SIZE>
__device__ void store_sums(const Product &p, int m, int n, const float *box, int shares) {
#pragma unroll 1
    for (int i = threadIdx.x % BLOCK; i < SIZE * SIZE; i += BLOCK) {
        int row = i / SIZE, col = i % SIZE;
        if (m + row >= p.M || n + col >= p.N) continue;
        float sum = p.bias ? p.bias[n + col] : 0;
        for (int s = 0; s < shares; s++) sum += box[(s * SIZE + row) * Part<SIZE>::LD + col];
        ((float *)p.c.at)[(size_t)(m + row) * p.c.ld + n + col] = sum;
    }
}

template <class T, Layout LAYOUT, int SIZE>
struct Finisher;

template <class T, int SIZE>
struct Finisher<T, FORWARD, SIZE> : Part<SIZE> {
    using P = Part<SIZE>;
    Four<float> bias;

    __device__ void load(const Products &, const Product &p, int m, int n) {
        P::move_to(m, n, p.M, p.N);
        bias = P::n < p.N ? *(const Four<float> *)(p.bias + P::n) : Four<float>{};
    }

    // For the last layer, the activations also take the place of their sums. A row belongs to one warp.
    __device__ void finish(const Products &g, const Product &p, float *box) {
        if (!P::is_in_box()) return;
        auto put = [&](int i, Four<float> x) {
            Packed<T> packed = pack4<T>(x, g.precision);
            if (P::has(i)) *four_at<T>(p.out, P::m + i * P::PACE, P::n) = packed;
            if (g.classes) *(Packed<T> *)((T *)(box + (P::row + i * P::PACE) * P::LD) + P::col) = packed;
        };
        for (Four<float> &z : P::sums) add4(z, bias);
        __syncwarp();
        if (g.relu) {
            for (int i = 0; i < P::COUNT; i++) {
                for (float &z : P::sums[i].at) z = z < 0 ? 0 : z;
                put(i, P::sums[i]);
            }
            return;
        }
        Hyperparams h = *g.hyperparams;
#pragma unroll 1
        for (int i = 0; i < P::COUNT; i++) {
            Four<float> x, slopes;
            activate(x.at, slopes.at, P::sums[0].at, g.activation);
            for (int j = 0; j < 4 && h.dropout > 0; j++) {
                float scale = dropout_scale(&h, g.layer, P::m + i * P::PACE, P::n + j);
                x.at[j] *= scale, slopes.at[j] *= scale;
            }
            if (P::has(i)) *four_at<T>(p.slopes, P::m + i * P::PACE, P::n) = pack4<T>(slopes, g.precision);
            put(i, x);
            for (int j = 1; j < P::COUNT; j++) P::sums[j - 1] = P::sums[j]; // registers cannot be indexed
        }
    }
};

// The last layer's weights for the box's units from n on.
template <class T, int SIZE>
__device__ void start_last_weights(const Products &g, T *to, int n) {
    int col = threadIdx.x * PIECE<T> % SIZE;
#pragma unroll 1
    for (int c = threadIdx.x * PIECE<T> / SIZE; c < round_up(g.classes, 16); c += BLOCK * PIECE<T> / SIZE)
        start_copy(to + c * (SIZE + PIECE<T>)+col, (T *)four_at<T>(g.last_weights, c, n + col), PIECE<T>, true);
    __pipeline_commit();
}

// A warp takes 16 images, from m on, through those weights.
template <class T, int SIZE>
__device__ void make_logit_part(const Products &g, const float *rows, const T *w, int m, int n) {
    const int LDX = Part<SIZE>::LD * sizeof(float) / sizeof(T), LDW = SIZE + PIECE<T>;
    int classes = round_up(g.classes, 16), M = round_up(g.at[0].M, 16);
    float *part = g.logit_parts + ((size_t)((unsigned)n / SIZE) * M + m) * classes;
#pragma unroll 1
    for (int c = 0; c < classes && m < M; c += 16)
        with_warp_sums<T, FORWARD, 1>(g.precision, [&](auto logits) {
#pragma unroll sizeof(T) == 2 ? 4 : 1
            for (int k = 0; k < SIZE; k += 2 * PIECE<T>) logits.add((const T *)rows + k, LDX, w + c * LDW + k, LDW);
            logits.store(part + c, classes);
        });
}

// The same for a tile of one box.
template <class T, int SIZE>
__device__ void make_logit_parts(const Products &g, Tile t, const float *box, const T *w) {
    __syncthreads(); // the activations and the weights are in
    if (unsigned row = threadIdx.x / 32 * 16; row < SIZE)
        make_logit_part<T, SIZE>(g, box + row * Part<SIZE>::LD, w, t.m + row, t.n);
}

template <class T, int SIZE>
struct Finisher<T, INPUT_GRADIENT, SIZE> : Part<SIZE> {
    using P = Part<SIZE>;
    Packed<T> slopes[P::COUNT];

    __device__ void load(const Products &, const Product &p, int m, int n) {
        P::move_to(m, n, p.M, p.N);
        for (int i = 0; i < P::COUNT; i++)
            if (P::has(i)) slopes[i] = *four_at<T>(p.slopes, P::m + i * P::PACE, P::n);
    }
    __device__ void finish(const Products &g, const Product &p, float *) {
        for (int i = 0; i < P::COUNT; i++) {
            Packed<T> dz = times_slopes<T>(P::sums[i], slopes[i], g.relu, g.precision);
            if (P::has(i)) *four_at<T>(p.out, P::m + i * P::PACE, P::n) = dz;
        }
    }
};

// The thread whose columns start at the column of ones has the biases in the place of its first weights. Where rows of
// weights do not start on 16 bytes, they move one by one.
template <class T, int SIZE>
struct Finisher<T, WEIGHT_GRADIENT, SIZE> : Part<SIZE> {
    using P = Part<SIZE>;
    Four<float> state[3][P::COUNT];
    Hyperparams h;
    int width; // how many of the four exist

    // Calls whole(four, address) or single(number, address) for all of the thread's parameters and moments.
    template <class Whole, class Single>
    __device__ void for_state(const Product &p, Whole whole, Single single) {
        bool is_bias = P::n >= p.inputs;
        int ld = is_bias ? 1 : p.inputs, at = P::m * ld + (is_bias ? 0 : P::n);
#pragma unroll
        for (int s = 0; s < 3; s++) {
            float *tensor = is_bias ? p.biases[s] : p.weights[s];
            if (!tensor) break;
            if (ld % 4 == 0) {
                for (int i = 0; i < P::COUNT; i++)
                    if (P::has(i)) whole(state[s][i], (Four<float> *)(tensor + at + i * P::PACE * ld));
            } else {
                for (int i = 0; i < P::COUNT; i++)
                    for (int j = 0; j < 4; j++)
                        if (P::has(i) && j < width) single(state[s][i].at[j], tensor + at + i * P::PACE * ld + j);
            }
        }
    }

    __device__ void load(const Products &g, const Product &p, int m, int n) {
        h = *g.hyperparams;
        P::move_to(m, n, p.M, p.N);
        width = P::n == ones_column(p.inputs) ? 1 : p.inputs - P::n;
        auto fetch = [](auto &to, auto *from) { to = *from; };
        for_state(p, fetch, fetch);
    }

    __device__ void move(int optimizer) { // as a constant, it lets the numbers run side by side
        h.optimizer = optimizer;
        for (int i = 0; i < P::COUNT; i++)
            for (int j = 0; j < 4; j++) {
                float &param = state[0][i].at[j], &moment1 = state[1][i].at[j], &moment2 = state[2][i].at[j];
                param = updated(param, h.rate, direction(h, P::sums[i].at[j], param, &moment1, &moment2));
            }
    }

    __device__ void finish(const Products &g, const Product &p, float *) {
        if (P::rows <= 0 || width <= 0) return;
        if (h.optimizer == SGD) move(SGD);
        else if (h.optimizer == MOMENTUM) move(MOMENTUM);
        else move(h.optimizer);
        auto put = [](auto &from, auto *to) { *to = from; };
        for_state(p, put, put);
        for (int i = 0; i < P::COUNT && P::n < p.inputs && p.out.at; i++) {
            for (int j = 1; j < 4; j++) state[0][i].at[j] = j < width ? state[0][i].at[j] : 0;
            if (P::has(i)) *four_at<T>(p.out, P::m + i * P::PACE, P::n) = pack4<T>(state[0][i], g.precision);
        }
    }
};

#endif
