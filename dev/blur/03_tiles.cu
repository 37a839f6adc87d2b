// Every position in the window was tested against the edges and fetched through the cache. Now a block copies a 32 x 32
// tile and its halo to shared memory, zeros and all, so the inner loop has no test; and a thread makes four outputs, so
// a tap that it loads serves four times. It still does (2 radius + 1)^2 multiply-adds an output.
#include "mlpc/ops.cuh"

constexpr int TILE = 32, ROWS = 8, PER_THREAD = TILE / ROWS;

// A block is (TILE,ROWS); the grid is (planes, tiles across, tiles down).
__global__ void tiles_kernel(Blur p) {
    extern __shared__ float tile[]; // (side,side), with the halo
    __shared__ float taps[2 * MAX_BLUR_RADIUS + 1];
    int length = 2 * p.radius + 1, side = TILE + 2 * p.radius, t = threadIdx.y * TILE + threadIdx.x;
    int left = blockIdx.y * TILE, top = blockIdx.z * TILE;
    size_t plane = (size_t)blockIdx.x * p.height * p.width;
    if (t < length) taps[t] = p.taps[t];
    for (int i = t; i < side * side; i += TILE * ROWS) {
        int x = left - p.radius + i % side, y = top - p.radius + i / side;
        tile[i] = x >= 0 && x < p.width && y >= 0 && y < p.height ? p.in[plane + (y * p.width + x)] : 0;
    }
    __syncthreads(); // the tile and the taps are written before any thread reads them

    int x = left + threadIdx.x, y = top + threadIdx.y * PER_THREAD;
    if (x >= p.width || y >= p.height) return;
    float sums[PER_THREAD] = {};
    for (int dy = 0; dy < length; dy++) {
        const float *row = tile + (threadIdx.y * PER_THREAD + dy) * side + threadIdx.x;
        float row_sums[PER_THREAD] = {};
        for (int dx = 0; dx < length; dx++)
            for (int i = 0; i < PER_THREAD; i++) row_sums[i] += taps[dx] * row[i * side + dx];
        for (int i = 0; i < PER_THREAD; i++) sums[i] += taps[dy] * row_sums[i];
    }
    for (int i = 0; i < PER_THREAD; i++)
        if (y + i < p.height) p.out[plane + ((y + i) * p.width + x)] = sums[i];
}

static void blur_tiles(Blur p) {
    size_t side = TILE + 2 * p.radius;
    dim3 grid(p.planes, ceil_div(p.width, TILE), ceil_div(p.height, TILE));
    tiles_kernel<<<grid, dim3(TILE, ROWS), side * side * sizeof(float), p.stream>>>(p);
}

VERSION("tiles", blur_tiles, 0, "a tile and its halo in shared memory");
