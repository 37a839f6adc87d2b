// Exercise 8: a block of 16 x 16 threads computes 64 x 64 outputs, so a thread has 4 x 4 of them, in registers.
#include "mlpc/ops.cuh"

const int SIDE = 16, EACH = 4, TILE = SIDE * EACH, DEPTH = 16;

__global__ void square_kernel(Matmul p) {
    __shared__ float a[DEPTH][TILE + 1], b[DEPTH][TILE + 1]; // a[k][m] and b[k][n]
    const float *all_a = (const float *)p.a, *all_b = (const float *)p.b;
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.x * TILE, left = blockIdx.y * TILE;

    // sums[i][j] is the tile's output at row y + SIDE * i and column x + SIDE * j.
    float sums[EACH][EACH] = {};
    for (int k0 = 0; k0 < p.K; k0 += DEPTH) {
        for (int row = y; row < TILE; row += SIDE) {
            a[x][row] = top + row < p.M && k0 + x < p.K ? all_a[p.a_index(top + row, k0 + x)] : 0;
            b[x][row] = left + row < p.N && k0 + x < p.K ? all_b[p.b_index(k0 + x, left + row)] : 0;
        }
        __syncthreads(); // both tiles are whole
        for (int k = 0; k < DEPTH; k++) {
            // TODO: this does one of the 16 sums. Do them all, with only 8 reads of shared memory.
            sums[0][0] += a[k][y] * b[k][x];
        }
        __syncthreads(); // everyone has read them
    }
    for (int i = 0; i < EACH; i++)
        for (int j = 0; j < EACH; j++) {
            int m = top + y + SIDE * i, n = left + x + SIDE * j;
            if (m < p.M && n < p.N) p.c[(size_t)m * p.ldc + n] = sums[i][j];
        }
}

static void matmul_mine(Matmul p) {
    square_kernel<<<dim3(ceil_div(p.M, TILE), ceil_div(p.N, TILE)), dim3(SIDE, SIDE), 0, p.stream>>>(p);
}

VERSION("mine", matmul_mine, FORWARD_ONLY, "exercise 8");
