// `im2col` writes out a matrix of patches only for the matmul to copy it, a tile at a time, into shared memory. But
// each element of it is a pixel at a known place. So an *implicit* GEMM never makes the matrix: its loads work out
// where the element would have come from, and go there. The matmul itself is dev/matmul/'s `mma`, on tensor cores in
// TF32.
//
//                     rows              columns    the sum runs over
//   forward           pixels            filters    a patch of x
//   input gradient    pixels            channels   a patch of dy
//   weight gradient   a patch of x      filters    pixels
#include "parts.cuh"
#include "tf32.cuh"

#include <cuda_pipeline.h>

// A GPU has no instruction for integer division, and takes some twenty for one. With a divisor that the host knows, a
// multiplication and a shift do (Granlund and Montgomery, 1994).
struct Divisor {
    unsigned multiplier, shift = 0;

    explicit Divisor(int value) {
        while (1 << shift < value) shift++;
        multiplier = (unsigned)((((1ull << shift) - value) << 32) / value + 1);
    }
};
__device__ int operator/(int n, Divisor by) { return (int)((__umulhi(n, by.multiplier) + n) >> by.shift); }

struct Product {
    int rows, cols, depth;
    int part_depth; // block y has this much of the sum, and writes part y of `out`
    float *out;
    Divisor W, H, R, channels_in;
};

// Where an operand's element is, as the sum of what its line and its column say. It is at the sum of the offsets, and
// it is 0 unless the sum of the (i,j) is inside the image. This is all that is left of im2col.
struct Place {
    int offset, i, j;
};
__device__ Place place(bool exists, int offset, int i = 0, int j = 0) { return {offset, exists ? i : -(1 << 30), j}; }

// The left operand: a line for each pixel, and a column for each tap and channel.
struct Patches {
    const Conv &p;
    const Product &g;

    __device__ const float *data() const { return p.source(); }
    __device__ Place line(int pixel) const {
        int row = pixel / g.W;
        return place(pixel < p.pixels(), pixel * p.channels_in(), row - row / g.H * p.H, pixel - row * p.W);
    }
    __device__ Place column(int n) const {
        int tap = n / g.channels_in, r = tap / g.R, down = r - p.R / 2, across = tap - r * p.R - p.R / 2;
        return place(r < p.R, (down * p.W + across - tap) * p.channels_in() + n, down, across);
    }
};

// The right operand is w or dy, and its lines are as they lie in memory.
struct Dense {
    const Conv &p;
    const Product &g;

    __device__ const float *data() const { return p.layout == WEIGHT_GRADIENT ? p.dy : p.w; }
    __device__ Place line(int n) const {
        if (p.layout == FORWARD) return place(n < g.cols, n * g.depth);
        int tap = n / g.channels_in;
        return place(n < g.depth, p.layout == WEIGHT_GRADIENT ? n * p.K : p.w_index(0, tap, n - tap * p.K));
    }
    __device__ Place column(int n) const { return place(n < (p.layout == FORWARD ? g.depth : g.cols), n); }
};

constexpr int BK = 32;

// COUNT rows or columns of the product by BK of its sum, stored as it comes: with k ALONG its lines, or across them.
// The padding keeps what a warp reads at once in different banks.
template <int COUNT, bool ALONG>
struct Tile {
    static constexpr bool K_ALONG = ALONG;
    static constexpr int LINES = ALONG ? COUNT : BK, LENGTH = ALONG ? BK : COUNT;
    alignas(16) float values[LINES][LENGTH + (ALONG ? 4 : 8)];

    // 16 x 8 of it from (n,k), in four blocks of 8 x 4: as mma_tf32() takes a LEFT operand, or else two right ones.
    template <bool LEFT>
    __device__ uint4 fragment(int n, int k) const {
        int lane = threadIdx.x % 32;
        auto n_of = [&](int block) { return n + 8 * (LEFT ? block % 2 : block / 2); };
        auto k_of = [&](int block) { return k + 4 * (LEFT ? block / 2 : block % 2); };
        if (ALONG)
            return load_blocks<false>(&values[n_of(lane / 8) + lane % 8][k_of(lane / 8)]); // a float is two halves
        auto mine = [&](int block) { return __float_as_uint(values[k_of(block) + lane % 4][n_of(block) + lane / 4]); };
        return {mine(0), mine(1), mine(2), mine(3)};
    }
};

// A thread's share of the copies into a tile. Eight threads take a line, PIECE floats at a time, so a thread has a few
// lines and a few columns. Either those or these stay the same all through the sum, and are worked out once.
template <class T, int THREADS, int PIECE, class Operand>
struct Copier {
    static constexpr int LINES = T::LINES / (THREADS / 8), COLUMNS = T::LENGTH / (8 * PIECE);
    Operand operand;
    Place lines[LINES], columns[COLUMNS];

    __device__ static int line(int i) { return threadIdx.x / 8 + i * THREADS / 8; }
    __device__ static int column(int j) { return (threadIdx.x % 8 + 8 * j) * PIECE; }
    __device__ void move_to(int first, bool of_lines) {
        for (int i = 0; i < LINES && of_lines; i++) lines[i] = operand.line(first + line(i));
        for (int j = 0; j < COLUMNS && !of_lines; j++) columns[j] = operand.column(first + column(j));
    }

    __device__ Copier(Operand operand, int first) : operand(operand) {
        move_to(first, T::K_ALONG);
        // Left to itself, the compiler would save these registers, and work them out again at every step.
        for (int n = 0; n < (T::K_ALONG ? LINES : COLUMNS); n++) {
            Place &kept = T::K_ALONG ? lines[n] : columns[n];
            kept = {(int)opaque(kept.offset), (int)opaque(kept.i), kept.j};
        }
    }

    __device__ void start(T &tile, int k0) {
        move_to(k0, !T::K_ALONG);
#pragma unroll
        for (int i = 0; i < LINES; i++)
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
                start_floats<PIECE>(&tile.values[line(i)][column(j)],
                                    operand.data() + (lines[i].offset + columns[j].offset),
                                    operand.p.inside(lines[i].i + columns[j].i, lines[i].j + columns[j].j));
    }
};

// A block makes BM x BN outputs, and a warp WM x WN.
template <Layout L, int BM, int BN, int WM, int WN, int STAGES, int PIECE>
struct Tiling {
    static constexpr int THREADS = BM / WM * (BN / WN) * 32;
    struct Stage {
        Tile<BM, L != WEIGHT_GRADIENT> a;
        Tile<BN, L == FORWARD> b;
    };
};

template <Layout L, int BM, int BN, int WM, int WN, int STAGES, int PIECE>
__global__ void __launch_bounds__(BM / WM * (BN / WN) * 32) implicit_kernel(Conv p, Product g) {
    using T = Tiling<L, BM, BN, WM, WN, STAGES, PIECE>;
    auto *ring = (typename T::Stage *)dynamic_shared;
    p.layout = L; // which the compiler now knows
    int m0 = blockIdx.x / ceil_div(g.cols, BN) * BM, n0 = blockIdx.x % ceil_div(g.cols, BN) * BN;
    int begin = blockIdx.y * g.part_depth, steps = ceil_div(min(g.part_depth, g.depth - begin), BK);
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32, m = warp / (BN / WN) * WM, n = warp % (BN / WN) * WN;
    float4 sums[WM / 16][WN / 8] = {};
    Copier<decltype(ring->a), T::THREADS, PIECE, Patches> left({p, g}, m0);
    Copier<decltype(ring->b), T::THREADS, PIECE, Dense> right({p, g}, n0);
    wait_for_previous_kernel();

    // The copies run STAGES - 1 steps ahead of the arithmetic.
#pragma unroll 1
    for (int step = 1 - STAGES; step < steps; step++) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads(); // this step's stage is in, and everyone has finished with the last step's
        if (int ahead = step + STAGES - 1; ahead < steps) {
            left.start(ring[ahead % STAGES].a, begin + ahead * BK);
            right.start(ring[ahead % STAGES].b, begin + ahead * BK);
        }
        __pipeline_commit();
        if (step < 0) continue;

        const auto &stage = ring[step % STAGES];
#pragma unroll
        for (int k = 0; k < BK; k += 8) {
            uint4 a[WM / 16];
            for (int i = 0; i < WM / 16; i++) a[i] = stage.a.template fragment<true>(m + 16 * i, k);
            for (int j = 0; j < WN / 8; j += 2) {
                uint4 b = stage.b.template fragment<false>(n + 8 * j, k);
                for (int i = 0; i < WM / 16; i++)
                    mma_tf32(sums[i][j], a[i], b.x, b.y), mma_tf32(sums[i][j + 1], a[i], b.z, b.w);
            }
        }
    }

    // dw has a filter in each row, so it is the product's transpose.
    float *out = g.out + blockIdx.y * g.rows * g.cols;
    auto store_pair = [&](int row, int col, float2 pair) {
        if (row >= g.rows || col >= g.cols) return;
        int at = L == WEIGHT_GRADIENT ? col * g.rows + row : row * g.cols + col;
        if (L != WEIGHT_GRADIENT && g.cols % 2 == 0) {
            *(float2 *)&out[at] = pair;
            return;
        }
        out[at] = pair.x;
        if (col + 1 < g.cols) out[at + (L == WEIGHT_GRADIENT ? g.rows : 1)] = pair.y;
    };
#pragma unroll
    for (int i = 0; i < WM / 16; i++)
#pragma unroll
        for (int j = 0; j < WN / 8; j++) {
            int row = m0 + m + 16 * i + lane / 4, col = n0 + n + 8 * j + lane % 4 * 2;
            store_pair(row, col, {sums[i][j].x, sums[i][j].y});
            store_pair(row + 8, col, {sums[i][j].z, sums[i][j].w});
        }
}

// With fewer tiles than `blocks`, the sum is split.
template <Layout L, int BM, int BN, int WM, int WN, int STAGES, int PIECE>
void launch(Conv p, int blocks) {
    using T = Tiling<L, BM, BN, WM, WN, STAGES, PIECE>;
    int patch = p.taps() * p.channels_in(), cols = p.channels_out();
    int rows = L == WEIGHT_GRADIENT ? patch : p.pixels(), depth = L == WEIGHT_GRADIENT ? p.pixels() : patch;
    int tiles = ceil_div(rows, BM) * ceil_div(cols, BN);
    int part_depth = round_up(ceil_div(depth, count_parts(blocks, tiles, depth / (2 * BK), rows * cols)), BK);
    int parts = ceil_div(depth, part_depth), stages = min_int(STAGES, part_depth / BK);
    Product g = {rows,
                 cols,
                 depth,
                 part_depth,
                 parts > 1 ? (float *)p.workspace : p.out,
                 Divisor(p.W),
                 Divisor(p.H),
                 Divisor(p.R),
                 Divisor(p.channels_in())};
    launch_early(implicit_kernel<L, BM, BN, WM, WN, STAGES, PIECE>, dim3(tiles, parts), T::THREADS,
                 stages * sizeof(typename T::Stage), p.stream, p, g);
    if (parts > 1) add_parts(p, parts, rows * cols);
}

template <Layout L>
void choose_tiles(Conv p) {
    if (p.C % 4 || (L != FORWARD && p.K % 4))
        launch<L, L == WEIGHT_GRADIENT ? 32 : 128, 32, L == WEIGHT_GRADIENT ? 16 : 32, L == WEIGHT_GRADIENT ? 16 : 32,
               3, 1>(p, L == WEIGHT_GRADIENT ? 528 : 132);
    else if (p.channels_out() <= 32) launch<L, 128, 32, 32, 32, 3, 4>(p, 132);
    else launch<L, 128, 64, 64, 32, 2, 4>(p, L == WEIGHT_GRADIENT ? 264 : 132);
}

static void conv_implicit(Conv p) {
    if (p.layout == FORWARD) choose_tiles<FORWARD>(p);
    else if (p.layout == INPUT_GRADIENT) choose_tiles<INPUT_GRADIENT>(p);
    else choose_tiles<WEIGHT_GRADIENT>(p);
}

VERSION("implicit", conv_implicit, TAKES_TF32 | NEEDS_SM80,
        "implicit GEMM: tensor cores on patches that are never stored");
