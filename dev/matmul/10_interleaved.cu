// `async` starts all of a slab's copies in one burst. They queue up in the memory pipeline, and a warp that is stuck in
// that queue does no arithmetic. Here the copies are dealt out among the multiply-adds, one of each factor for every k,
// in a loop with no branch. The last copies of a slab now start late, so the two buffers grow to a *ring* of stages.
// Tiles at the edge of c, and the last slabs of every tile, take a plain loop that checks each copy.
// Needs a GPU: cp.async is PTX.
#include "cp_async.cuh"

constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, THREADS = BM / WM * (BN / WN) * 32;
constexpr int LANES_M = 4, LANES_N = 8;
constexpr int STAGES = 3; // 99 KB: all that a block may have on sm_86, sm_89 and sm_120

struct Stage {
    FloatSlab<BM, BK> a;
    FloatSlab<BN, BK> b;
};

// One thread's share in the copying of whole slabs, one after another. They are copied in *strips* of 8 k: a K-major
// warp then moves 4 rows of 8 floats, which is whole 32-byte sectors of memory, into 32 different banks.
template <int ROWS>
struct Feed {
    Factor<float> factor;
    Spot first, step;
    const float *from;

    __device__ Feed(Factor<float> f, int row0, int k0)
        : factor(f), first(f.piece(ROWS, 8, f.k_major ? 1 : 4, threadIdx.x)),
          step(f.piece(ROWS, 8, f.k_major ? 1 : 4, THREADS)), from(f.at(row0 + first.row, k0 + first.k)) {}

    // Starts the i-th of 8 copies into the strip at k. Quads are done after 2.
    __device__ void start(FloatSlab<ROWS, BK> &slab, int k, int i) const {
        float *to = &slab.values[k + first.k + i * step.k][first.row + i * step.row];
        if (factor.k_major) start_copy<4>(to, from + factor.offset(i * step.row, k));
        else if (i * step.k < 8) start_copy<16>(to, from + factor.offset(0, k + i * step.k));
    }
    __device__ void advance() { from += factor.offset(0, BK); }
};

template <Layout L>
__global__ void __launch_bounds__(THREADS, 2) interleaved_kernel(Matmul p) {
    extern __shared__ uint4 memory[];
    Stage *ring = (Stage *)memory;
    p.layout = L;
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner tile = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = warp / (BN / WN) * WM + lane / LANES_N * 4, n = warp % (BN / WN) * WN + lane % LANES_N * 4;
    auto start_checked = [&](Stage &stage, int k0) {
        if (k0 < p.K) {
            start_checked_slab<THREADS>(stage.a, a, tile.m, k0);
            start_checked_slab<THREADS>(stage.b, b, tile.n, k0);
        }
        commit_copies(); // even if empty: the waits count groups
    };

    constexpr int AHEAD = (STAGES - 1) * BK; // how far the copies run ahead of the arithmetic
    for (int s = 0; s < STAGES - 1; s++) start_checked(ring[s], s * BK);
    ThreadTile<WM / LANES_M, WN / LANES_N, LANES_M * 4, LANES_N * 4> outputs;
    int k0 = 0, now = 0, spare = STAGES - 1;
    auto next_stage = [&] { spare = now, now = now == STAGES - 1 ? 0 : now + 1; };

    Feed<BM> a_feed(a, tile.m, AHEAD);
    Feed<BN> b_feed(b, tile.n, AHEAD);
    bool whole = tile.m + BM <= p.M && tile.n + BN <= p.N && (a.k_major || a.aligned()) && (b.k_major || b.aligned());
    for (int last = whole ? p.K - AHEAD - BK : -1; k0 <= last; k0 += BK, next_stage()) {
        wait_for_copies<STAGES - 2>();
        __syncthreads(); // stage `now` has landed, and everyone has finished with the spare one
#pragma unroll 1
        for (int k = 0; k < BK; k += 8)
#pragma unroll
            for (int i = 0; i < 8; i++) {
                outputs.add(&ring[now].a.values[k + i][m], &ring[now].b.values[k + i][n]);
                a_feed.start(ring[spare].a, k, i), b_feed.start(ring[spare].b, k, i);
            }
        commit_copies();
        a_feed.advance(), b_feed.advance();
    }
    for (; k0 < p.K; k0 += BK, next_stage()) {
        wait_for_copies<STAGES - 2>();
        __syncthreads(); // as above
        start_checked(ring[spare], k0 + AHEAD);
#pragma unroll 1
        for (int k = 0; k < BK; k++) outputs.add(&ring[now].a.values[k][m], &ring[now].b.values[k][n]);
    }
    outputs.store(p, tile.m + m, tile.n + n);
}

static void matmul_interleaved(Matmul p) {
    auto kernel = FOR_LAYOUT(p.layout, interleaved_kernel);
    allow_shared_bytes(kernel, STAGES * sizeof(Stage));
    kernel<<<tile_count(p, BM, BN), THREADS, STAGES * sizeof(Stage), p.stream>>>(p);
}

VERSION("interleaved", matmul_interleaved, NEEDS_SM80, "copies dealt out among the multiply-adds");
