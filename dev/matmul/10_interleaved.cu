// `async` starts all of a tile's copies in one burst. They queue up in the memory pipeline, and a warp that is stuck in
// that queue does no arithmetic. Here the copies are interleaved with the multiply-adds, one of each operand for every
// k, in a loop with no branch. A tile's last copies now start late, so the two buffers grow to a *multistage pipeline*,
// in a ring buffer. Blocks at the edge of c, and the last tiles along k, take a plain loop that checks each copy.
#include "cp_async.cuh"

constexpr int BM = 128, BN = 128, BK = 32, WM = 64, WN = 64, THREADS = BM / WM * (BN / WN) * 32;
constexpr int LANES_M = 4, LANES_N = 8;
constexpr int STAGES = 3; // 99 KB: all that a block may have on sm_86, sm_89 and sm_120

struct Stage {
    FloatSlab<BM, BK> a;
    FloatSlab<BN, BK> b;
};

// One thread's share in the copying of whole tiles, one after another. They are copied 8 k at a time: a K-major
// warp then moves 4 rows of 8 floats, which is whole 32-byte sectors of memory, into 32 different banks.
template <int ROWS>
struct TileLoader {
    Factor<float> operand;
    Spot first, step;
    const float *from;

    __device__ TileLoader(Factor<float> f, int row0, int k0)
        : operand(f), first(f.piece(ROWS, 8, f.k_major ? 1 : 4, threadIdx.x)),
          step(f.piece(ROWS, 8, f.k_major ? 1 : 4, THREADS)), from(f.at(row0 + first.row, k0 + first.k)) {}

    // Starts the i-th of 8 copies for the 8 values from k on. 16-byte copies are done after 2.
    __device__ void start(FloatSlab<ROWS, BK> &tile, int k, int i) const {
        float *to = &tile.values[k + first.k + i * step.k][first.row + i * step.row];
        if (operand.k_major) start_copy<4>(to, from + operand.offset(i * step.row, k));
        else if (i * step.k < 8) start_copy<16>(to, from + operand.offset(0, k + i * step.k));
    }
    __device__ void advance() { from += operand.offset(0, BK); }
};

template <Layout L>
__global__ void __launch_bounds__(THREADS, 2) interleaved_kernel(Matmul p) {
    extern __shared__ uint4 memory[];
    Stage *ring = (Stage *)memory;
    p.layout = L;
    Factor<float> a = left_factor(p), b = right_factor(p);
    Corner origin = tile_corner(p, BM, BN);
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = warp / (BN / WN) * WM + lane / LANES_N * 4, n = warp % (BN / WN) * WN + lane % LANES_N * 4;
    auto start_checked = [&](Stage &stage, int k0) {
        if (k0 < p.K) {
            start_checked_slab<THREADS>(stage.a, a, origin.m, k0);
            start_checked_slab<THREADS>(stage.b, b, origin.n, k0);
        }
        commit_copies(); // even if empty: the waits count groups
    };

    constexpr int AHEAD = (STAGES - 1) * BK; // how far the copies run ahead of the arithmetic
    for (int s = 0; s < STAGES - 1; s++) start_checked(ring[s], s * BK);
    ThreadTile<WM / LANES_M, WN / LANES_N, LANES_M * 4, LANES_N * 4> outputs;
    int k0 = 0, read = 0, write = STAGES - 1;
    auto next_stage = [&] { write = read, read = read == STAGES - 1 ? 0 : read + 1; };

    TileLoader<BM> a_loader(a, origin.m, AHEAD);
    TileLoader<BN> b_loader(b, origin.n, AHEAD);
    bool whole =
        origin.m + BM <= p.M && origin.n + BN <= p.N && (a.k_major || a.aligned()) && (b.k_major || b.aligned());
    for (int last = whole ? p.K - AHEAD - BK : -1; k0 <= last; k0 += BK, next_stage()) {
        wait_for_copies<STAGES - 2>();
        __syncthreads(); // the read stage has arrived, and everyone has finished with the write stage
#pragma unroll 1
        for (int k = 0; k < BK; k += 8)
#pragma unroll
            for (int i = 0; i < 8; i++) {
                outputs.add(&ring[read].a.values[k + i][m], &ring[read].b.values[k + i][n]);
                a_loader.start(ring[write].a, k, i), b_loader.start(ring[write].b, k, i);
            }
        commit_copies();
        a_loader.advance(), b_loader.advance();
    }
    for (; k0 < p.K; k0 += BK, next_stage()) {
        wait_for_copies<STAGES - 2>();
        __syncthreads(); // as above
        start_checked(ring[write], k0 + AHEAD);
#pragma unroll 1
        for (int k = 0; k < BK; k++) outputs.add(&ring[read].a.values[k][m], &ring[read].b.values[k][n]);
    }
    outputs.store(p, origin.m + m, origin.n + n);
}

static void matmul_interleaved(Matmul p) {
    auto kernel = FOR_LAYOUT(p.layout, interleaved_kernel);
    allow_shared_bytes(kernel, STAGES * sizeof(Stage));
    kernel<<<tile_count(p, BM, BN), THREADS, STAGES * sizeof(Stage), p.stream>>>(p);
}

VERSION("interleaved", matmul_interleaved, NEEDS_SM80, "copies interleaved with the multiply-adds");
