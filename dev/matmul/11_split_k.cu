// Large tiles leave a small batch with too few blocks: 32 x 256 outputs are two tiles of 128 x 128, on a GPU with
// a hundred SMs. The work that remains is along k. *Split-K* gives each tile to several blocks, each with a part of k.
// They write partial sums to the workspace, and a second kernel adds those up. Atomics would save that launch, but
// they add in a different order every run, and the result would change in its last bits.
#include "quads.cuh"

constexpr int BM = 32, BN = 64, BK = 32, THREADS = BM / 4 * (BN / 4);
constexpr int BLOCKS = 512; // enough to fill a large GPU
static_assert(sizeof(float) * BLOCKS * BM * BN <= WORKSPACE_BYTES, "every block's partial sums must fit");

// Block (tile, part) sums over `depth` values of k, into the part-th (M,ldc) matrix at p.c.
__global__ void __launch_bounds__(THREADS) split_k_kernel(Matmul p, int depth) {
    Corner origin = tile_corner(p, BM, BN);
    int m = threadIdx.x / (BN / 4) * 4, n = threadIdx.x % (BN / 4) * 4;
    int begin = blockIdx.y * depth, end = min_int(begin + depth, p.K);

    ThreadTile<4, 4, BM, BN> outputs;
    add_slabs<BM, BN, BK, THREADS>(outputs, p, origin, m, n, begin, end);
    p.c += (size_t)blockIdx.y * p.M * p.ldc;
    outputs.store(p, origin.m + m, origin.n + n);
}

// c (M,N) = the sum of the workspace's (parts,M,N).
__global__ void add_parts_kernel(Matmul p, int parts) {
    int i = blockIdx.x * THREADS + threadIdx.x, size = p.M * p.N;
    if (i >= size) return;
    float sum = 0;
#pragma unroll 8
    for (int part = 0; part < parts; part++) sum += ((const float *)p.workspace)[part * size + i];
    store_output(p, i / p.N, i % p.N, sum);
}

static void matmul_split_k(Matmul p) {
    int tiles = tile_count(p, BM, BN);
    int depth = round_up(ceil_div(p.K, max_int(BLOCKS / tiles, 1)), BK), parts = ceil_div(p.K, depth);
    Matmul partial = p;
    if (parts > 1) partial.c = (float *)p.workspace, partial.ldc = p.N;
    split_k_kernel<<<dim3(tiles, parts), THREADS, 0, p.stream>>>(partial, depth);
    if (parts > 1) add_parts_kernel<<<ceil_div(p.M * p.N, THREADS), THREADS, 0, p.stream>>>(p, parts);
}

VERSION("split_k", matmul_split_k, 0, "several blocks a tile, for small batches");
