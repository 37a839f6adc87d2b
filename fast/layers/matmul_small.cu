// matmul=fused: products in tiles from 16x16 to 64x64, in every precision and on every GPU, with an epilogue.

#define ONLY_FORMULAS
#include "epilogue.cuh"
#include "tiling.cuh"

// A slice is as much of K as the block copies with one instruction a thread. This is a thread's piece of one operand's.
// BY_K: k numbers the stored lines. Beyond the matrix's edges a slice is 0, which adds nothing to a sum.
template <class T, int SIZE, bool BY_K>
struct Slice {
    static const int DEPTH = PIECE<T> * BLOCK / SIZE, LENGTH = BY_K ? SIZE : DEPTH, LD = LENGTH + PIECE<T>;
    static const int ELEMENTS = (BY_K ? DEPTH : SIZE) * LD;
    int line = threadIdx.x / (LENGTH / PIECE<T>), at = threadIdx.x % (LENGTH / PIECE<T>)*PIECE<T>, ld, count;
    const T *from;

    __device__ Slice(Operand matrix, int first, int end, int k) : ld(matrix.ld) {
        from = (const T *)matrix.at + (size_t)(line + (BY_K ? k : first)) * ld + at + (BY_K ? first : k);
        count = BY_K ? end - first - at : first + line < end ? PIECE<T> : 0;
    }
    __device__ void start_next(T *to, int left) { // of K
        int now = BY_K ? (line < left ? count : 0) : min(count, left - at);
        start_copy(to + line * LD + at, from, left >= DEPTH ? count : now, sizeof(T) == 2 || ld % PIECE<T> == 0);
        from += BY_K ? DEPTH * ld : DEPTH;
    }
    __device__ static int place(int side, int k) { return BY_K ? k * LD + side : side * LD + k; }
};

template <class T, Layout LAYOUT, int SIZE>
struct Shapes {
    using A = Slice<T, SIZE, LAYOUT == WEIGHT_GRADIENT>;
    using B = Slice<T, SIZE, LAYOUT != FORWARD>;
    static const int STAGE = A::ELEMENTS + B::ELEMENTS, DOWN = SIZE == 16 ? 1 : 2;
    static const int WARPS = SIZE * SIZE / (256 * DOWN), SHARES = BLOCK / 32 / WARPS;
};

// A training step's products are small, and what they lack is threads. So a block makes only SIZE x SIZE sums, each
// warp makes up to 32x16 of those, and the warps that are left over share K among them: 8 ways for SIZE 16, and 4
// for 32. As many slices as fit are loaded at once, so that a short sum waits for memory only once. In a longer one the
// stages, three at least, are a ring: as each is multiplied, the next slice starts to take its place.
template <class T, Layout LAYOUT, int SIZE>
__global__ static void __launch_bounds__(BLOCK, 2) small_kernel(const __grid_constant__ Products g) {
    using S = Shapes<T, LAYOUT, SIZE>;
    const int DEPTH = S::A::DEPTH, LD = Part<SIZE>::LD, STEP = 2 * PIECE<T>;
    const Tile t = find_tile<LAYOUT>(g);
    const Product &p = g.at[t.index];
    char *shared = shared_memory(16);
    T *stages = (T *)shared, *last_weights = (T *)(shared + g.last_weights_at);
    float *box = (float *)shared;
    unsigned warp = threadIdx.x / 32, share = warp / S::WARPS, n = warp % (SIZE / 16) * 16;
    unsigned m = warp % S::WARPS / (SIZE / 16) * 32;
    typename S::A a(p.a, t.m, p.M, t.k);
    typename S::B b(p.b, t.n, p.N, t.k);
    int left = max(0, t.end - t.k), loaded = min(g.tiling.stages, (left + DEPTH - 1) / DEPTH); // of K, and slices
    auto start_slice = [&](T *to, int depth) {
        a.start_next(to, depth), b.start_next(to + S::A::ELEMENTS, depth), left -= DEPTH;
        __pipeline_commit();
    };

    Finisher<T, LAYOUT, SIZE> finisher;
    if (LAYOUT != FORWARD && !p.c.at) finisher.load(g, p, t.m, t.n); // written before the previous kernel
    if (LAYOUT != WEIGHT_GRADIENT || p.waits == BEFORE_LOADING) wait_for_previous_kernel();
    int whole = min(loaded, left / DEPTH);
#pragma unroll 2
    for (int s = 0; s < whole; s++) start_slice(stages + s * S::STAGE, DEPTH);
    if (whole < loaded) start_slice(stages + whole * S::STAGE, left);
    if (LAYOUT == FORWARD && !p.c.at) finisher.load(g, p, t.m, t.n);
    if (LAYOUT == FORWARD) start_last_weights<T, SIZE>(g, last_weights, t.n);
    with_warp_sums<T, LAYOUT, S::DOWN>(g.precision, [&](auto sums) {
        const T *my_a = stages + S::A::place(m, share * STEP);
        const T *my_b = stages + S::A::ELEMENTS + S::B::place(n, share * STEP);
        auto multiply = [&](int at) {
            for (int k = 0; k < DEPTH; k += S::SHARES * STEP)
                sums.add(my_a + at + S::A::place(0, k), S::A::LD, my_b + at + S::B::place(0, k), S::B::LD);
        };
        auto after = [&](int at) { return at + S::STAGE == loaded * S::STAGE ? 0 : at + S::STAGE; };
        int at = 0;
#pragma unroll 1
        while (left > 0) {
            // The ring's other stages may still be on their way, but how many must be a constant.
            loaded < 5 ? __pipeline_wait_prior(2) : __pipeline_wait_prior(4);
            __syncthreads(); // every thread's part of this stage is in
            multiply(at);
            __syncthreads(); // every warp is done with it
            left >= DEPTH ? start_slice(stages + at, DEPTH) : start_slice(stages + at, left);
            at = after(at);
        }
        __pipeline_wait_prior(0);
        __syncthreads(); // every copy is in
#pragma unroll sizeof(T) == 2 && (SIZE < 64 || LAYOUT != WEIGHT_GRADIENT) ? 2 : 1
        for (int s = 0; s < loaded; s++, at = after(at)) multiply(at);
        __syncthreads(); // every warp is done with the stages
        sums.store(box + (share * SIZE + m) * LD + n, LD);
    });
    __syncthreads(); // the warps' sums are in
    if (p.c.at) return store_sums<SIZE>(p, t.m, t.n, box, S::SHARES);
    if (LAYOUT == WEIGHT_GRADIENT) wait_before_storing(g, p);
    finisher.template read<S::SHARES>(box);
    if (g.tiling.splits > 1 && !finisher.join_splits(g)) return;
    finisher.finish(g, p, box);
    if (LAYOUT == FORWARD && g.classes) make_logit_parts<T, SIZE>(g, t, box, last_weights);
}

template <class T, Layout LAYOUT, int SIZE>
static void launch_size(Products g, cudaStream_t stream) {
    using S = Shapes<T, LAYOUT, SIZE>;
    int slices = ceil_div(g.tiling.length, S::A::DEPTH), sums_bytes = S::SHARES * SIZE * Part<SIZE>::LD * sizeof(float);
    int bytes = plan_shared(&g, S::STAGE * sizeof(T), slices, sums_bytes);
    launch_tiles(small_kernel<T, LAYOUT, SIZE>, BLOCK, bytes, stream, g);
}

template <class T, Layout LAYOUT>
static void launch_layout(const Products &g, cudaStream_t stream) {
    if constexpr (sizeof(T) == 2)
        if (g.tiling.rows == 64) return launch_size<T, LAYOUT, 64>(g, stream);
    if constexpr (LAYOUT == FORWARD)
        if (g.tiling.rows == 16) return launch_size<T, LAYOUT, 16>(g, stream);
    launch_size<T, LAYOUT, 32>(g, stream);
}

void launch_small(Products g, cudaStream_t stream) {
    void (*const LAUNCHERS[2][LAYOUTS])(const Products &, cudaStream_t) = {
        {launch_layout<float, FORWARD>, launch_layout<float, INPUT_GRADIENT>, launch_layout<float, WEIGHT_GRADIENT>},
        {launch_layout<uint16_t, FORWARD>, launch_layout<uint16_t, INPUT_GRADIENT>,
         launch_layout<uint16_t, WEIGHT_GRADIENT>}};
    LAUNCHERS[g.precision >= FP16][g.layout](g, stream);
}

static void matmul_fused(Matmul p) {
    Products g = products_of(p);
    choose_tiling(&g, SMALL);
    launch_small(g, p.stream);
}
VERSION("fused", matmul_fused, IS_DEFAULT | IS_FASTEST | FUSED | TAKES_ALL,
        "tiles to suit the shape, K split among warps, and an epilogue");
