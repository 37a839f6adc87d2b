// On a small layer the arithmetic takes less time than a launch, and `split_k` needs two. Here k is split among the
// threads of *one* block, which add up their sums through shared memory. The fewer outputs there are, the smaller the
// tile and the more slices of k. Operands go straight to registers, so no barrier stands between one load and the next.
// The launch itself overlaps the end of the kernel before (see mlpc/gpu.cuh). With so little reuse this version loses
// on large matrices.
#include "mlpc/gpu.cuh"
#include "quads.cuh"

constexpr int THREADS = 256;

// values[i][j] = the operand at (row + i, k + j). In registers a transposition is free.
__device__ inline void load_4x4(float (&values)[4][4], Factor<float> operand, int row, int k) {
    if (operand.has(row + 3, k + 3) && operand.aligned()) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float4 four = *(const float4 *)(operand.k_major ? operand.at(row + i, k) : operand.at(row, k + i));
            if (operand.k_major)
                values[i][0] = four.x, values[i][1] = four.y, values[i][2] = four.z, values[i][3] = four.w;
            else values[0][i] = four.x, values[1][i] = four.y, values[2][i] = four.z, values[3][i] = four.w;
        }
    } else {
#pragma unroll
        for (int i = 0; i < 16; i++) values[i / 4][i % 4] = operand.get(row + i / 4, k + i % 4);
    }
}

// A thread has 4 x 4 outputs and a slice has SIDE x SIDE threads. Slice s takes every SLICES-th group of four k.
template <Layout L, int SIDE>
__global__ void __launch_bounds__(THREADS) sliced_k_kernel(Matmul p) {
    constexpr int TILE = 4 * SIDE, SLICES = THREADS / (SIDE * SIDE);
    __shared__ float4 partial[SLICES][TILE * SIDE + 1]; // the padding keeps the slices in different banks
    p.layout = L;
    Corner origin = tile_corner(p, TILE, TILE);
    // Neighbouring threads follow memory: along k going forward, along n otherwise.
    int slice = L == FORWARD ? threadIdx.x % SLICES : threadIdx.x / (SIDE * SIDE);
    int in_slice = L == FORWARD ? threadIdx.x / SLICES : threadIdx.x % (SIDE * SIDE);
    int m = in_slice / SIDE * 4, n = in_slice % SIDE * 4;
    wait_for_previous_kernel();

    float sums[4][4] = {};
#pragma unroll 1
    for (int k = 4 * slice; k < p.K; k += 4 * SLICES) {
        float a[4][4], b[4][4];
        load_4x4(a, left_factor(p), origin.m + m, k);
        load_4x4(b, right_factor(p), origin.n + n, k);
#pragma unroll
        for (int step = 0; step < 4; step++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sums[i][j] += a[i][step] * b[j][step];
    }
    for (int i = 0; i < 4; i++)
        partial[slice][(m + i) * SIDE + n / 4] = make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
    __syncthreads(); // every slice is written before any is added

    for (int i = threadIdx.x; i < TILE * TILE; i += THREADS) {
        float sum = 0;
#pragma unroll
        for (int s = 0; s < SLICES; s++) sum += ((const float *)partial[s])[i];
        store_output(p, origin.m + i / TILE, origin.n + i % TILE, sum);
    }
}

static void matmul_sliced_k(Matmul p) {
    // 8 x 8 tiles, if those of 16 x 16 would leave SMs idle and k is long enough for most of the 64 slices.
    bool small = tile_count(p, 16, 16) < 128 && p.K > 128;
    auto kernel = small ? FOR_LAYOUT(p.layout, sliced_k_kernel, 2) : FOR_LAYOUT(p.layout, sliced_k_kernel, 4);
    launch_early(kernel, small ? tile_count(p, 8, 8) : tile_count(p, 16, 16), THREADS, 0, p.stream, p);
}

VERSION("sliced_k", matmul_sliced_k, 0, "k split within a block: one launch for small layers");
