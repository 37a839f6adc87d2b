// Makes a version of a matmul kernel from a book or a blog: one that computes C = A B for dense, row-major floats,
// perhaps only when the sizes are multiples of its tile. Three lines are added to its file:
//
//   #include "dev/matmul/textbook.cuh"
//   static void launch(Textbook p) { sgemm<<<dim3(p.N / 32, p.M / 32), dim3(32, 32), 0, p.stream>>>(p.A, p.B, ...); }
//   TEXTBOOK_MATMUL("sgemm", launch, 32);
//
// The last argument is what M, N and K must be multiples of; give three numbers if they differ. Operands that are
// transposed, padded or of other sizes are copied to the workspace first, and those copies count in its time.
#ifndef DEV_MATMUL_TEXTBOOK_CUH
#define DEV_MATMUL_TEXTBOOK_CUH

#include "mlpc/ops.cuh"

// C (M,N) = A (M,K) * B (K,N). C starts as zeros, so the kernel may also add to it, or scale it by a beta of 0.
struct Textbook {
    float *A, *B, *C;
    int M, N, K;
    cudaStream_t stream;
};

namespace textbook {

constexpr int TILE = 32, ROWS = 8;

// Element (row,col) is at data[row * down + col * across].
struct View {
    float *data;
    size_t down, across;
    int rows, cols;

    View from(int row, int col) const {
        return {data + row * down + col * across, down, across, rows - row, cols - col};
    }
    bool is_dense(int wanted_rows, int wanted_cols) const {
        return across == 1 && down == (size_t)wanted_cols && cols == wanted_cols && rows >= wanted_rows;
    }
};

// Fills the dense (rows,cols) at `to`, with zeros beyond the view. Going through a tile coalesces a transposition too.
static __global__ void pack_kernel(float *to, int rows, int cols, View view) {
    __shared__ float tile[TILE][TILE + 1];
    int tiles_across = ceil_div(cols, TILE), x = threadIdx.x;
    int top = blockIdx.x / tiles_across * TILE, left = blockIdx.x % tiles_across * TILE;
    for (int y = threadIdx.y; y < TILE; y += ROWS) {
        int row = view.across == 1 ? y : x, col = view.across == 1 ? x : y;
        bool inside = top + row < view.rows && left + col < view.cols;
        tile[row][col] = inside ? view.data[(top + row) * view.down + (left + col) * view.across] : 0;
    }
    __syncthreads(); // the tile is whole
    for (int y = threadIdx.y; y < TILE; y += ROWS)
        if (top + y < rows && left + x < cols) to[(size_t)(top + y) * cols + left + x] = tile[y][x];
}

static __global__ void unpack_kernel(View view, const float *from, int rows, int cols, bool add) {
    int i = blockIdx.x * TILE * ROWS + threadIdx.x, row = i / cols, col = i % cols;
    if (row >= rows || row >= view.rows || col >= view.cols) return;
    float &element = view.data[row * view.down + col];
    element = add ? element + from[i] : from[i];
}

// The view as a dense (rows,cols): itself if it is one, or else a copy at *spare, which moves on.
static float *dense(View view, int rows, int cols, float **spare, cudaStream_t stream) {
    if (view.is_dense(rows, cols) && (uintptr_t)view.data % 16 == 0) return view.data;
    float *copy = *spare;
    *spare += round_up(rows * cols, 4);
    pack_kernel<<<ceil_div(rows, TILE) * ceil_div(cols, TILE), dim3(TILE, ROWS), 0, stream>>>(copy, rows, cols, view);
    return copy;
}

template <void (*LAUNCH)(Textbook), int TILE_M = 1, int TILE_N = TILE_M, int TILE_K = TILE_M>
void multiply(Matmul p) {
    static_assert(TILE_M > 0 && TILE_N > 0 && TILE_K > 0 && TILE_M <= 1024 && TILE_N <= 1024 && TILE_K <= 1024,
                  "a multiple is from 1 to 1024");
    View a = {(float *)p.a, p.a_index(1, 0), p.a_index(0, 1), p.M, p.K};
    View b = {(float *)p.b, p.b_index(1, 0), p.b_index(0, 1), p.K, p.N};
    View c = {p.c, (size_t)p.ldc, 1, p.M, p.N};

    // If the copies do not fit the workspace, the product is done in pieces of (m,n,k). Halve what saves the most.
    int m = round_up(p.M, TILE_M), n = round_up(p.N, TILE_N), k = round_up(p.K, TILE_K);
    auto floats = [&](int rows, int cols, int depth) {
        bool a_in_place = a.is_dense(p.M, depth) && p.M % TILE_M == 0 && depth % 4 == 0;
        return (a_in_place ? 0 : (double)rows * depth) + (double)depth * cols + (double)rows * cols + 8;
    };
    bool in_place = a.is_dense(m, k) && b.is_dense(k, n) && c.is_dense(m, n);
    while (!in_place && floats(m, n, k) * sizeof(float) > WORKSPACE_BYTES) {
        int half_m = round_up(ceil_div(m, 2), TILE_M), half_n = round_up(ceil_div(n, 2), TILE_N);
        int half_k = round_up(ceil_div(k, 2), TILE_K);
        double by_m = floats(half_m, n, k), by_n = floats(m, half_n, k), by_k = floats(m, n, half_k);
        if (half_n < n && by_n <= fmin(by_m, by_k)) n = half_n;
        else if (half_m < m && by_m <= by_k) m = half_m;
        else k = half_k;
    }

    for (int top = 0; top < p.M; top += m)
        for (int left = 0; left < p.N; left += n)
            for (int first = 0; first < p.K; first += k) {
                int rows = min_int(m, round_up(p.M - top, TILE_M)), cols = min_int(n, round_up(p.N - left, TILE_N));
                int depth = min_int(k, round_up(p.K - first, TILE_K));
                float *spare = (float *)p.workspace;
                float *A = dense(a.from(top, first), rows, depth, &spare, p.stream);
                float *B = dense(b.from(first, left), depth, cols, &spare, p.stream);
                View out = c.from(top, left);
                float *C = !first && out.is_dense(rows, cols) && (uintptr_t)out.data % 16 == 0 ? out.data : spare;
                cudaMemsetAsync(C, 0, sizeof(float) * rows * cols, p.stream);
                LAUNCH({A, B, C, rows, cols, depth, p.stream});
                if (C == spare)
                    unpack_kernel<<<ceil_div(rows * cols, TILE * ROWS), TILE * ROWS, 0, p.stream>>>(out, C, rows, cols,
                                                                                                    first > 0);
            }
}

} // namespace textbook

#define TEXTBOOK_MATMUL(name, ...)                                                                                     \
    VERSION(name, (static_cast<void (*)(Matmul)>(textbook::multiply<__VA_ARGS__>)), 0,                                 \
            "a textbook kernel, on packed operands")

#endif
