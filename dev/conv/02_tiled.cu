// In `direct` a pixel is loaded again for every tap and every filter, and a weight for every pixel. Here a block keeps
// a square of pixels in shared memory, with the *halo* of neighbours that its patches reach into, and the filters
// beside it. Not all channels would fit, so they come a few at a time. A thread makes a row of the square, so that one
// weight serves eight outputs.
#include "parts.cuh"

// A block is FILTERS x SIDE threads.
constexpr int SIDE = 8, FILTERS = 32, CHANNELS = 4;
constexpr int HALO_SIDE = SIDE + MAX_FILTER_SIZE - 1, MAX_TAPS = MAX_FILTER_SIZE * MAX_FILTER_SIZE;

// Squares are numbered through all the images.
struct Square {
    int image, top, left;

    __device__ Square(const Conv &p, int number) {
        int across = ceil_div(p.W, SIDE), down = ceil_div(p.H, SIDE);
        image = number / across / down, top = number / across % down * SIDE, left = number % across * SIDE;
    }
    // The number of the pixel at (i,j) from the square's corner, or -1 if that is outside the image.
    __device__ int pixel(const Conv &p, int i, int j) const {
        return p.inside(top + i, left + j) ? (image * p.H + top + i) * p.W + left + j : -1;
    }
};

using Halo = float[HALO_SIDE][HALO_SIDE][CHANNELS];

__device__ void load_halo(Halo &halo, const Conv &p, Square square, int first_channel) {
    int side = SIDE + p.R - 1;
    for (int n = threadIdx.y * FILTERS + threadIdx.x; n < side * side * CHANNELS; n += SIDE * FILTERS) {
        int i = n / CHANNELS / side, j = n / CHANNELS % side, channel = first_channel + n % CHANNELS;
        int pixel = square.pixel(p, i - p.R / 2, j - p.R / 2);
        bool present = pixel >= 0 && channel < p.channels_in();
        halo[i][j][n % CHANNELS] = present ? p.source()[pixel * p.channels_in() + channel] : 0;
    }
}

// The forward pass and the input gradient. A warp's lanes have different filters, and all read the same pixel.
__global__ void tiled_kernel(Conv p) {
    __shared__ Halo halo;
    __shared__ float filters[MAX_TAPS][CHANNELS][FILTERS];
    int groups = ceil_div(p.channels_out(), FILTERS), i = threadIdx.y, to = blockIdx.x % groups * FILTERS + threadIdx.x;
    Square square(p, blockIdx.x / groups);
    float sums[SIDE] = {};
    for (int first = 0; first < p.channels_in(); first += CHANNELS) {
        int channels = min(CHANNELS, p.channels_in() - first);
        load_halo(halo, p, square, first);
        for (int tap = threadIdx.y; tap < p.taps(); tap += SIDE)
            for (int c = 0; c < channels; c++)
                filters[tap][c][threadIdx.x] = to < p.channels_out() ? p.w[p.w_index(to, tap, first + c)] : 0;
        __syncthreads(); // the pixels and the filters are in
        for (int r = 0; r < p.R && square.top + i < p.H; r++)
            for (int s = 0; s < p.R; s++)
                for (int c = 0; c < channels; c++) {
                    float weight = filters[r * p.R + s][c][threadIdx.x];
                    for (int j = 0; j < SIDE; j++) sums[j] += halo[i + r][j + s][c] * weight;
                }
        __syncthreads(); // everyone has read them
    }
    for (int j = 0; j < SIDE; j++)
        if (int pixel = square.pixel(p, i, j); pixel >= 0 && to < p.channels_out())
            p.out[pixel * p.channels_out() + to] = sums[j];
}

// The roles turn round: a block keeps the gradients of some filters and channels, and squares of x and dy go past.
__global__ void tiled_weight_gradient_kernel(Conv p, int squares) {
    __shared__ Halo halo;
    __shared__ float dy[SIDE][SIDE][FILTERS], sums[MAX_TAPS][CHANNELS][FILTERS];
    int groups = ceil_div(p.K, FILTERS), lane = threadIdx.x, k = blockIdx.x % groups * FILTERS + lane;
    int first = blockIdx.x / groups * CHANNELS, channels = min(CHANNELS, p.C - first), count = p.taps() * channels;
    for (int n = threadIdx.y; n < count; n += SIDE) sums[n / channels][n % channels][lane] = 0;
    for (int number = blockIdx.y; number < squares; number += gridDim.y) {
        Square square(p, number);
        load_halo(halo, p, square, first);
        for (int j = 0; j < SIDE; j++) {
            int pixel = square.pixel(p, threadIdx.y, j);
            dy[threadIdx.y][j][lane] = pixel >= 0 && k < p.K ? p.dy[pixel * p.K + k] : 0;
        }
        __syncthreads(); // both squares are in
        for (int n = threadIdx.y; n < count; n += SIDE) {
            int tap = n / channels, c = n % channels, r = tap / p.R, s = tap % p.R;
            float sum = 0;
            for (int i = 0; i < min(SIDE, p.H - square.top); i++)
                for (int j = 0; j < SIDE; j++) sum += dy[i][j][lane] * halo[i + r][j + s][c];
            sums[tap][c][lane] += sum;
        }
        __syncthreads(); // everyone has read them
    }
    float *part = (float *)p.workspace + blockIdx.y * p.weights();
    for (int n = threadIdx.y; n < count && k < p.K; n += SIDE)
        part[p.w_index(k, n / channels, first + n % channels)] = sums[n / channels][n % channels][lane];
}

static void conv_tiled(Conv p) {
    int squares = p.B * ceil_div(p.H, SIDE) * ceil_div(p.W, SIDE), groups = ceil_div(p.channels_out(), FILTERS);
    if (p.layout != WEIGHT_GRADIENT) {
        tiled_kernel<<<squares * groups, dim3(FILTERS, SIDE), 0, p.stream>>>(p);
        return;
    }
    int tiles = groups * ceil_div(p.C, CHANNELS), parts = count_parts(768, tiles, ceil_div(squares, 2), p.weights());
    tiled_weight_gradient_kernel<<<dim3(tiles, parts), dim3(FILTERS, SIDE), 0, p.stream>>>(p, squares);
    add_parts(p, parts, p.weights());
}

VERSION("tiled", conv_tiled, 0, "a square of pixels and its halo in shared memory");
