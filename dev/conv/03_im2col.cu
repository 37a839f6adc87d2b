// `tiled` still loads from shared memory for each multiply-add, and to cure that would mean climbing the matmul's
// ladder again. So turn the problem into a matmul (Chellapilla, Puri and Simard, 2006). im2col copies each pixel's
// patch into a row of a matrix. On those rows the layer is a linear layer, and its three products are those of
// train_mlp.cu. The price is that matrix, R^2 times the size of the images, which is written and read again.
#include "parts.cuh"

constexpr int THREADS = 256, TILE = 64, DEPTH = 16;

// patches (count,length), of the pixels from `first` on. A row is in the order of the weights that it meets: by tap
// and then channel, or for the input gradient by filter and then tap, turned half round.
__global__ void im2col_kernel(float *patches, Conv p, int first, int count) {
    int length = p.taps() * p.channels_in(), index = blockIdx.x * THREADS + threadIdx.x;
    if (index >= count * length) return;
    int pixel = first + index / length, column = index % length;
    int tap = p.layout == INPUT_GRADIENT ? p.taps() - 1 - column % p.taps() : column / p.C;
    int channel = p.layout == INPUT_GRADIENT ? column / p.taps() : column % p.C;
    int down = tap / p.R - p.R / 2, across = tap % p.R - p.R / 2;
    bool inside = p.inside(pixel / p.W % p.H + down, pixel % p.W + across);
    patches[index] = inside ? p.source()[(pixel + down * p.W + across) * p.channels_in() + channel] : 0;
}

// dev/matmul/'s `registers_2d`, with 4x4 outputs a thread. Block y takes every gridDim.y-th slab of the sum, and has a
// c of its own, which it may add to.
__global__ void matmul_kernel(Matmul p, bool add) {
    __shared__ float a[DEPTH][TILE + 4], b[DEPTH][TILE + 4];
    int m0 = blockIdx.x / ceil_div(p.N, TILE) * TILE, n0 = blockIdx.x % ceil_div(p.N, TILE) * TILE;
    int row = threadIdx.x / 16 * 4, col = threadIdx.x % 16 * 4;
    float sums[4][4] = {};
    for (int k0 = blockIdx.y * DEPTH; k0 < p.K; k0 += gridDim.y * DEPTH) {
        for (int i = threadIdx.x; i < TILE * DEPTH; i += THREADS) { // neighbouring threads read neighbours
            int m = p.layout == WEIGHT_GRADIENT ? i % TILE : i / DEPTH;
            int k = p.layout == WEIGHT_GRADIENT ? i / TILE : i % DEPTH;
            a[k][m] = m0 + m < p.M && k0 + k < p.K ? ((const float *)p.a)[p.a_index(m0 + m, k0 + k)] : 0;
            int n = p.layout == FORWARD ? i / DEPTH : i % TILE;
            k = p.layout == FORWARD ? i % DEPTH : i / TILE;
            b[k][n] = n0 + n < p.N && k0 + k < p.K ? ((const float *)p.b)[p.b_index(k0 + k, n0 + n)] : 0;
        }
        __syncthreads(); // both slabs are in
        for (int k = 0; k < DEPTH && m0 + row < p.M && n0 + col < p.N; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sums[i][j] += a[k][row + i] * b[k][col + j];
        __syncthreads(); // everyone has read them
    }
    float *c = p.c + blockIdx.y * p.M * p.N;
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) {
            int m = m0 + row + i, n = n0 + col + j;
            if (m < p.M && n < p.N) c[m * p.ldc + n] = sums[i][j] + (add ? c[m * p.ldc + n] : 0);
        }
}

// As many pixels at a time as the second half of the workspace has room for.
static void conv_im2col(Conv p) {
    float *parts = (float *)p.workspace, *patches = parts + PART_FLOATS;
    int length = p.taps() * p.channels_in(), N = p.channels_out(), most = PART_FLOATS / length;
    int tiles = ceil_div(N, TILE) * ceil_div(length, TILE); // of dw
    int splits = count_parts(512, tiles, ceil_div(p.pixels(), 4 * DEPTH), p.weights());
    for (int first = 0; first < p.pixels(); first += most) {
        int count = min_int(most, p.pixels() - first);
        im2col_kernel<<<ceil_div(count * length, THREADS), THREADS, 0, p.stream>>>(patches, p, first, count);
        if (p.layout == WEIGHT_GRADIENT) { // dw (K,length) += dy^T * patches
            Matmul product = {parts, p.dy + first * N, patches, N, length, count, N, length, length, p.layout};
            matmul_kernel<<<dim3(tiles, splits), THREADS, 0, p.stream>>>(product, first > 0);
        } else { // out (count,N) = patches * w, which going forward is stored transposed
            int ldb = p.layout == FORWARD ? length : N;
            Matmul product = {p.out + first * N, patches, p.w, count, N, length, length, ldb, N, p.layout};
            matmul_kernel<<<ceil_div(count, TILE) * ceil_div(N, TILE), THREADS, 0, p.stream>>>(product, false);
        }
    }
    if (p.layout == WEIGHT_GRADIENT) add_parts(p, splits, p.weights());
}

VERSION("im2col", conv_im2col, 0, "copies every patch into a matrix, and multiplies that");
