// Lesson 12: a 3 x 3 filter that finds upright edges, from global memory and from a tile with its halo.
#include "mlpc/gpu.cuh"

const int SIDE = 256, TILE = 16; // of the image, and of a block
__constant__ float filter[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};

__device__ float pixel(const float *in, int row, int col) {
    return row >= 0 && row < SIDE && col >= 0 && col < SIDE ? in[row * SIDE + col] : 0;
}

__global__ void direct(float *out, const float *in) {
    int row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
    float sum = 0;
    for (int r = 0; r < 3; r++)
        for (int s = 0; s < 3; s++) sum += filter[r][s] * pixel(in, row + r - 1, col + s - 1);
    out[row * SIDE + col] = sum;
}

__global__ void tiled(float *out, const float *in) {
    const int WIDE = TILE + 2;
    __shared__ float tile[WIDE][WIDE];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, y = threadIdx.y, x = threadIdx.x;
    for (int i = y * TILE + x; i < WIDE * WIDE; i += TILE * TILE) // more pixels than threads, so some load two
        tile[i / WIDE][i % WIDE] = pixel(in, top + i / WIDE - 1, left + i % WIDE - 1);
    __syncthreads(); // the tile and its halo are in
    float sum = 0;
    for (int r = 0; r < 3; r++)
        for (int s = 0; s < 3; s++) sum += filter[r][s] * tile[y + r][x + s];
    out[(top + y) * SIDE + left + x] = sum;
}

int main() {
    static float image[SIDE * SIDE], out[2][SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) image[i] = i % SIDE >= 16; // dark on the left, and bright from column 16 on
    float *gpu_image = gpu_clone(image, SIDE * SIDE), *gpu_out = gpu_allocate<float>(2 * SIDE * SIDE);
    dim3 grid(SIDE / TILE, SIDE / TILE), block(TILE, TILE);
    direct<<<grid, block>>>(gpu_out, gpu_image);
    tiled<<<grid, block>>>(gpu_out + SIDE * SIDE, gpu_image);
    copy_and_wait(out[0], gpu_out, 2 * SIDE * SIDE, 0);
    for (int i = 0; i < 2; i++) {
        printf("%-7s columns 13 to 18:", i ? "tiled," : "direct,");
        for (int col = 13; col <= 18; col++) printf(" %g", out[i][100 * SIDE + col]);
        printf("\n");
    }
    return 0;
}
