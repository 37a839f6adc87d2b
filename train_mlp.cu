// Trains a multilayer perceptron on MNIST, on the GPU. Read train_mlp_cpu.c first: this file has the same ops in the
// same order, and takes the scalar formulas (schedule, optimizers, distortions) from it, as cpu::name.
//
//   nvcc -O3 -arch=native train_mlp.cu -o train_mlp && ./train_mlp
//
// A step of 784-256-10 at batch 32 is only 26 MFLOP, so the time goes into waiting: for launches, for memory, for other
// blocks. Two engines deal with that. `layers` runs any network op by op, fused and replayed as a CUDA graph.
// `resident` trains one hidden layer inside a single kernel, whose weights never leave its registers.

#include "mlpc/gpu.cuh"
#include "mlpc/operand.cuh"
#include "mlpc/ops.cuh"
#include "mlpc/sweep.h"

#ifdef TESTING // the checker in dev/ wants the kernels, and neither the engines nor main
#define KERNELS_ONLY
#else
#define TESTING
#endif
namespace cpu {
#include "train_mlp_cpu.c"
}
using cpu::Rule;

// ---------------------------------------------------------------------------------------------------------------------
// Threads and warps

const unsigned ALL_LANES = 0xffffffff;
const int BLOCK = 256; // threads, wherever nothing calls for another number

__device__ static int thread_number() { return (int)(blockIdx.x * blockDim.x + threadIdx.x); }

// Each round swaps values between lanes that differ in one bit, so all of `lanes` neighbours end with the result.
__device__ static float warp_sum(float value, int lanes = 32) {
    for (int bit = 1; bit < lanes; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
    return value;
}

__device__ static float warp_max(float value, int lanes = 32) {
    for (int bit = 1; bit < lanes; bit *= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, bit));
    return value;
}

// ---------------------------------------------------------------------------------------------------------------------
// The small ops. mlpc/ops.cuh says what each must do, and dev/ has other ways to do it.

__global__ static void relu_kernel(Relu p) {
    int i = thread_number();
    if (i >= p.rows * p.cols) return;
    float x = p.in[i] + (p.bias ? p.bias[i % p.cols] : 0);
    if (p.activations) p.out[i] = p.activations[i] > 0 ? x : 0;
    else p.out[i] = x < 0 ? 0 : x;
}

static void relu_bias(Relu p) { relu_kernel<<<ceil_div(p.rows * p.cols, BLOCK), BLOCK, 0, p.stream>>>(p); }
VERSION("bias", relu_bias, IS_DEFAULT | FUSED, "a thread an element; adds the bias in the same pass");

// A whole warp works on one row, and finds its maximum and its sum of exp(logit - maximum).
__device__ static float sum_of_exponentials(float *top, const float *logits, int cols) {
    float mine = -INFINITY, sum = 0;
    for (int j = threadIdx.x % 32; j < cols; j += 32) mine = fmaxf(mine, logits[j]);
    *top = warp_max(mine);
    for (int j = threadIdx.x % 32; j < cols; j += 32) sum += expf(logits[j] - *top);
    return warp_sum(sum);
}

__global__ static void softmax_kernel(Softmax p) {
    size_t row = thread_number() / 32;
    if (row >= (size_t)p.rows) return;
    const float *logits = p.logits + row * p.cols;
    float top, sum = sum_of_exponentials(&top, logits, p.cols);
    for (int j = threadIdx.x % 32; j < p.cols; j += 32) p.probs[row * p.cols + j] = expf(logits[j] - top) / sum;
}

static void softmax_warp(Softmax p) { softmax_kernel<<<ceil_div(p.rows, BLOCK / 32), BLOCK, 0, p.stream>>>(p); }
VERSION("warp", softmax_warp, IS_DEFAULT, "a warp a row, reduced with shuffles");

// A whole warp works on one row.
__device__ static void crossentropy_row(const Crossentropy &p, size_t row, int label, const float *logits,
                                        float *dlogits) {
    float top, sum = sum_of_exponentials(&top, logits, p.cols), log_sum = logf(sum), loss = 0;
    for (int j = threadIdx.x % 32; j < p.cols; j += 32) {
        float prob = p.probs ? p.probs[row * p.cols + j] : expf(logits[j] - top) / sum;
        float wanted = cpu::target(j, label, p.smoothing, p.cols);
        loss -= wanted * (logits[j] - top - log_sum);
        dlogits[j] = label < 0 ? 0 : prob - wanted;
    }
    loss = warp_sum(loss);
    if (threadIdx.x % 32 == 0) p.losses[row] = label < 0 ? 0 : loss;
}

__global__ static void crossentropy_kernel(Crossentropy p) {
    size_t row = thread_number() / 32;
    if (row < (size_t)p.rows)
        crossentropy_row(p, row, p.labels[row], p.logits + row * p.cols, p.dlogits + row * p.cols);
}

static void crossentropy_warp(Crossentropy p) { crossentropy_kernel<<<ceil_div(p.rows, 4), 4 * 32, 0, p.stream>>>(p); }
VERSION("from_probs", crossentropy_warp, IS_DEFAULT, "a warp a row; the gradient comes from the softmax op's output");
VERSION("fused", crossentropy_warp, IS_DEFAULT | FUSED, "a warp a row: softmax, loss and gradient in one kernel");

// A block sums 32 columns. Its warps take the rows in turn, so that each read is of neighbours.
__global__ static void reduce_kernel(Reduce p) {
    __shared__ float partial[32][33]; // one more column puts the elements of a column in different banks
    int col = blockIdx.x * 32 + threadIdx.x;
    float sum = 0;
    for (int row = threadIdx.y; row < p.rows && col < p.cols; row += 32) sum += p.in[(size_t)row * p.cols + col];
    partial[threadIdx.y][threadIdx.x] = sum;
    __syncthreads(); // every warp's sums are in; now each warp finishes one column
    sum = warp_sum(partial[threadIdx.x][threadIdx.y]);
    col = blockIdx.x * 32 + threadIdx.y;
    if (threadIdx.x == 0 && col < p.cols) p.sums[col] = sum;
}

static void reduce_columns(Reduce p) { reduce_kernel<<<ceil_div(p.cols, 32), dim3(32, 32), 0, p.stream>>>(p); }
VERSION("columns", reduce_columns, IS_DEFAULT, "a block takes 32 columns: made for bias gradients");

__global__ static void update_kernel(Update p) {
    int i = thread_number();
    if (i < p.count) p.params[i] -= *p.rate * p.direction[i];
}

static void update_plain(Update p) { update_kernel<<<ceil_div(p.count, BLOCK), BLOCK, 0, p.stream>>>(p); }
VERSION("plain", update_plain, IS_DEFAULT, "a thread a parameter");

// ---------------------------------------------------------------------------------------------------------------------
// Augmentation

// Outputs first..first+3 of the convolution of a line of `length` elements, `step` apart. Each element that is loaded
// serves all four. `taps` points to the middle tap, and there are three zeros beyond either end.
__device__ static Four<float> convolve4(const float *line, int step, int length, int first, const float *taps,
                                        int radius) {
    Four<float> sums = {};
    int last = min(length - 1, first + 3 + radius);
#pragma unroll 4
    for (int i = max(0, first - radius); i <= last; i++)
        for (int j = 0; j < 4; j++) sums.at[j] += taps[i - first - j] * line[i * step];
    return sums;
}

// A block of 32x8 threads makes a 32x32 tile of one plane: down the columns into shared memory, then along the rows.
__global__ static void blur_kernel(Blur p) {
    __shared__ float taps[2 * MAX_BLUR_RADIUS + 7], between[32][32 + 2 * MAX_BLUR_RADIUS + 1];
    int top = 32 * blockIdx.z, left = 32 * blockIdx.y, lane = threadIdx.x, four = 4 * threadIdx.y;
    int from = max(0, left - p.radius), columns = min(p.width, left + 32 + p.radius) - from; // the tile and its halo
    size_t plane = (size_t)blockIdx.x * p.height * p.width;
    int i = 32 * threadIdx.y + lane;
    if (i < 2 * p.radius + 7) taps[i] = i >= 3 && i <= 2 * p.radius + 3 ? p.taps[i - 3] : 0;
    __syncthreads(); // the taps are in
    for (int x = lane; x < columns && top + four < p.height; x += 32) {
        Four<float> sums =
            convolve4(p.in + plane + from + x, p.width, p.height, top + four, taps + p.radius + 3, p.radius);
        for (int j = 0; j < 4; j++) between[four + j][x] = sums.at[j];
    }
    __syncthreads(); // the first pass is in
    if (top + lane >= p.height || left + four >= p.width) return;
    Four<float> sums = convolve4(between[lane], 1, columns, left + four - from, taps + p.radius + 3, p.radius);
    store4(p.out + plane + (top + lane) * p.width + left + four, sums, p.width - left - four);
}

static void blur_separable(Blur p) {
    dim3 grid(p.planes, ceil_div(p.width, 32), ceil_div(p.height, 32));
    blur_kernel<<<grid, dim3(32, 8), 0, p.stream>>>(p);
}
VERSION("separable", blur_separable, IS_DEFAULT, "two 1D passes through shared memory, four outputs a thread");

__global__ static void warp_kernel(Resample p) {
    size_t image = blockIdx.x, size = (size_t)p.height * p.width;
    const uint8_t *source = p.images + p.indices[image] * size;
    const float *t = p.affine + 6 * image, *field = p.field ? p.field + 2 * image * size : NULL;
    for (int at = threadIdx.x; at < (int)size; at += blockDim.x) {
        int row = at / p.width;
        float x = (float)(at - row * p.width), y = (float)row;
        float from_x = t[0] * x + t[1] * y + t[2] + (field ? field[at] : 0);
        float from_y = t[3] * x + t[4] * y + t[5] + (field ? field[size + at] : 0);
        p.out[image * size + at] = cpu::sample(source, from_x, from_y, p.height, p.width);
    }
}

static void warp_bilinear(Resample p) { warp_kernel<<<p.count, 128, 0, p.stream>>>(p); }
VERSION("bilinear", warp_bilinear, IS_DEFAULT, "a block an image; blends four pixels by hand");

#ifdef __CUDACC__ // what is above also runs on the CPU, under the checker's emulation

// ---------------------------------------------------------------------------------------------------------------------
// Matrix multiplication, and the work that is fused into it

#include "mlpc/cublas.cuh"
#include "mlpc/hopper.cuh"

#include <cuda_pipeline.h>

// The parameters and the optimizer's moments on the device, each laid out as in mlpc/model.h.
struct State {
    float *params, *moment1, *moment2; // a moment that the optimizer does not keep is NULL
};

// What becomes of a product's sums while they are still in registers. Each kind saves a kernel and a trip to memory.
struct Epilogue {
    enum { STORE, BIAS, BIAS_RELU, RELU_GRADIENT, OPTIMIZE } kind;
    Operand out;     // where the result goes, if anywhere
    Operand in = {}; // the other input: the bias (with ld 0), the ReLU's activations, or the weights to be updated
    State weights = {}, biases = {}; // for OPTIMIZE: the layer's part of the state,
    const Rule *rule = NULL;         //   and the step to take
    Operand bias_copy = {}; // the bias in the operands' precision: OPTIMIZE writes it, cuBLAS's BIAS_RELU reads it
};

// What the epilogue reads for `count` elements from (m,n) on. It is loaded early, so that the wait is hidden.
struct Inputs4 {
    Raw4 in;
    Four<float> moment1, moment2;
};

__device__ static Inputs4 begin4(const Epilogue &e, int m, int n, int count) {
    Inputs4 loaded = {};
    if (e.kind != Epilogue::STORE) loaded.in = load4(e.in, m, n, count);
    if (e.kind == Epilogue::OPTIMIZE && e.weights.moment1)
        loaded.moment1 = load4(e.weights.moment1 + m * e.in.ld + n, count);
    if (e.kind == Epilogue::OPTIMIZE && e.weights.moment2)
        loaded.moment2 = load4(e.weights.moment2 + m * e.in.ld + n, count);
    return loaded;
}

__device__ static void finish4(const Epilogue &e, Rule rule, Inputs4 loaded, Four<float> sums, int m, int n,
                               int count) {
    Four<float> in = as_floats(loaded.in, e.in.precision);
    for (int j = 0; j < 4; j++) {
        float &x = sums.at[j];
        if (e.kind == Epilogue::BIAS || e.kind == Epilogue::BIAS_RELU) x += in.at[j];
        if (e.kind == Epilogue::BIAS_RELU) x = x < 0 ? 0 : x;
        if (e.kind == Epilogue::RELU_GRADIENT) x = in.at[j] > 0 ? x : 0; // the ReLU's gradient
    }
    if (e.kind == Epilogue::OPTIMIZE) {
        for (int j = 0; j < 4; j++)
            sums.at[j] = in.at[j] - rule.rate * cpu::direction(rule, sums.at[j], in.at[j], loaded.moment1.at,
                                                               loaded.moment2.at, j);
        store4(e.weights.params + m * e.in.ld + n, sums, count);
        if (rule.optimizer != SGD) store4(e.weights.moment1 + m * e.in.ld + n, loaded.moment1, count);
        if (rule.optimizer == ADAMW) store4(e.weights.moment2 + m * e.in.ld + n, loaded.moment2, count);
    }
    if (e.out.at) store4(e.out, m, n, sums, count);
}

// A bias is a weight whose input is always 1. So for an optimizer step, the kernels below run one more column of blocks
// that multiply by ones, and their sums are the bias gradient.
__device__ static void finish_bias(const Epilogue &e, Rule rule, float gradient, int m) {
    float *bias = &e.biases.params[m];
    *bias -= rule.rate * cpu::direction(rule, gradient, *bias, e.biases.moment1, e.biases.moment2, m);
    if (e.bias_copy.precision >= FP16) store4(e.bias_copy, 0, m, {{*bias}}, 1);
}

static Epilogue epilogue_of(Matmul p) {
    return p.epilogue ? *p.epilogue : Epilogue{Epilogue::STORE, {p.c, p.ldc, FP32}};
}

// ---- Small products ----

// Starts copying the (ROWS,COLS) tile at (row,col) of a (rows,cols) matrix, 16 bytes a thread. Beyond the matrix's
// edges the tile is 0, which adds nothing to a sum.
template <int ROWS, int COLS, class T, int LD>
__device__ static void start_tile(T (*tile)[LD], const T *matrix, int ld, int row, int col, int rows, int cols) {
    const int PIECE = 16 / sizeof(T);
    static_assert(ROWS * COLS == PIECE * BLOCK);
    int i = threadIdx.x / (COLS / PIECE), j = threadIdx.x % (COLS / PIECE) * PIECE;
    const T *from = matrix + ((size_t)i * ld + j) + ((size_t)row * ld + col);
    start_copy(&tile[i][j], from, row + i < rows ? cols - col - j : 0, sizeof(T) == 2 || ld % PIECE == 0);
}

template <Precision P>
using Element = std::conditional_t<P == FP16, __half, std::conditional_t<P == BF16, __nv_bfloat16, float>>;

// One warp's 16x16 sums, half a row to a lane. add() takes 32 bytes of K from tiles in shared memory.
template <Precision P, Layout LAYOUT>
struct PlainSums {
    float sums[8] = {};

    __device__ void store(float *to) {
        for (int j = 0; j < 8; j++) to[threadIdx.x % 32 * 8 + j] = sums[j];
    }
    __device__ void add(const Element<P> *a, int lda, const Element<P> *b, int ldb) {
        int m = threadIdx.x % 32 / 2, n = threadIdx.x % 2 * 8;
        for (int k = 0; k < 32 / (int)sizeof *a; k++)
            for (int j = 0; j < 8; j++)
                sums[j] += (float)a[LAYOUT == WEIGHT_GRADIENT ? k * lda + m : m * lda + k] *
                           (float)b[LAYOUT == FORWARD ? (n + j) * ldb + k : k * ldb + n + j];
    }
};

// The same on the tensor cores, where it is one instruction.
template <Precision P, Layout LAYOUT>
struct TensorSums {
    static const int DEPTH = 32 / sizeof(Element<P>);
    template <class Use, bool BY_COLUMNS>
    using Fragment = wmma::fragment<Use, 16, 16, DEPTH, std::conditional_t<P == TF32, Tf32, Element<P>>,
                                    std::conditional_t<BY_COLUMNS, wmma::col_major, wmma::row_major>>;
    wmma::fragment<wmma::accumulator, 16, 16, DEPTH, float> sums;

    __device__ TensorSums() { wmma::fill_fragment(sums, 0); }
    __device__ void store(float *to) { wmma::store_matrix_sync(to, sums, 16, wmma::mem_row_major); }
    __device__ void add(const Element<P> *a, int lda, const Element<P> *b, int ldb) {
        Fragment<wmma::matrix_a, LAYOUT == WEIGHT_GRADIENT> left;
        Fragment<wmma::matrix_b, LAYOUT == FORWARD> right;
        wmma::load_matrix_sync(left, a, lda);
        wmma::load_matrix_sync(right, b, ldb);
        if constexpr (P == TF32) { // the tensor cores alone would cut the extra bits off
            for (float &x : left.x) x = round_to_tf32(x);
            for (float &x : right.x) x = round_to_tf32(x);
        }
        wmma::mma_sync(sums, left, right, sums);
    }
};

// A slice is as much of K as the block copies with one instruction a thread. A chunk is the slices that fit in shared
// memory: 784 16-bit inputs do, so the first layer waits for memory only once. Rows are padded against bank conflicts.
template <class T, Layout LAYOUT, int TILE>
struct Chunk {
    static const bool A_BY_K = LAYOUT == WEIGHT_GRADIENT,
                      B_BY_K = LAYOUT != FORWARD; // whether k numbers the stored rows
    static const int PIECE = 16 / sizeof(T), SLICE = PIECE * BLOCK / TILE,
                     SLICES = LAYOUT == FORWARD && TILE == 16 ? 7 : 4;
    static const int LDA = (A_BY_K ? TILE : SLICE) + PIECE, LDB = (B_BY_K ? TILE : SLICE) + PIECE;
    T a[SLICES][A_BY_K ? SLICE : TILE][LDA], b[SLICES][B_BY_K ? SLICE : TILE][LDB];
};
extern __shared__ __align__(128) char dynamic_shared[];

// A training step's products are small, and what they lack is threads. So a block makes only a TILE x TILE piece of c,
// each warp makes 16x16 of that, and the warps that are left over split K among them: 8 ways for TILE 16, 2 for 32.
template <Precision P, Layout LAYOUT, int TILE>
__global__ static void __launch_bounds__(BLOCK) matmul_kernel(Matmul p, Epilogue e) {
    using T = Element<P>;
    using C = Chunk<T, LAYOUT, TILE>;
    const int DEPTH = 2 * C::PIECE, SIDE = TILE / 16, SPLIT = BLOCK / 32 / (SIDE * SIDE);
    C &c = *(C *)dynamic_shared;
    int m0 = blockIdx.x * TILE, n0 = blockIdx.y * TILE, warp = threadIdx.x / 32;
    int m = warp % SIDE * 16, n = warp / SIDE % SIDE * 16, share = warp / (SIDE * SIDE);
    int row = threadIdx.x / (TILE / 4), col = threadIdx.x % (TILE / 4) * 4; // this thread finishes four sums from here
    int count = row < TILE && m0 + row < p.M ? p.N - n0 - col : 0;
    bool by_ones = C::A_BY_K && n0 >= p.N;
    for (int k = threadIdx.x; by_ones && k < C::SLICES * C::SLICE; k += BLOCK) // column 0 is the only one that is used
        c.b[k / C::SLICE][k % C::SLICE][0] = T(1.0f);

    wait_for_previous_kernel();
    Inputs4 loaded = count > 0 ? begin4(e, m0 + row, n0 + col, count) : Inputs4{};
    Rule rule = e.rule ? *e.rule : Rule{};
    std::conditional_t<has_tensor_cores(P), TensorSums<P, LAYOUT>, PlainSums<P, LAYOUT>> sums;
    for (int first = 0; first < p.K; first += C::SLICES * C::SLICE) {
#pragma unroll
        for (int s = 0; s < C::SLICES; s++) {
            int k0 = first + s * C::SLICE;
            if (k0 >= p.K) break;
            if constexpr (C::A_BY_K) start_tile<C::SLICE, TILE>(c.a[s], (const T *)p.a, p.lda, k0, m0, p.K, p.M);
            else start_tile<TILE, C::SLICE>(c.a[s], (const T *)p.a, p.lda, m0, k0, p.M, p.K);
            if constexpr (!C::B_BY_K) start_tile<TILE, C::SLICE>(c.b[s], (const T *)p.b, p.ldb, n0, k0, p.N, p.K);
            else if (!by_ones) start_tile<C::SLICE, TILE>(c.b[s], (const T *)p.b, p.ldb, k0, n0, p.K, p.N);
        }
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncthreads(); // every thread's copies are in
#pragma unroll 2
        for (int at = share * DEPTH; at < min(C::SLICES * C::SLICE, p.K - first); at += SPLIT * DEPTH) {
            unsigned s = (unsigned)at / C::SLICE, k = (unsigned)at % C::SLICE;
            sums.add(C::A_BY_K ? &c.a[s][k][m] : &c.a[s][m][k], C::LDA, C::B_BY_K ? &c.b[s][k][n] : &c.b[s][n][k],
                     C::LDB);
        }
        __syncthreads(); // every warp is done with the chunk
    }

    float(*partial)[16 * 16] = (float(*)[16 * 16]) dynamic_shared;
    sums.store(partial[warp]);
    __syncthreads(); // the sums are in
    if (row >= TILE) return;
    Four<float> total = {};
    for (int s = 0; s < SPLIT; s++) {
        Four<float> part = *(Four<float> *)&partial[(s * SIDE + col / 16) * SIDE + row / 16][row % 16 * 16 + col % 16];
        for (int j = 0; j < 4; j++) total.at[j] += part.at[j];
    }
    if (count > 0) finish4(e, rule, loaded, total, m0 + row, n0 + col, count);
    else if (by_ones && col == 0 && m0 + row < p.M) finish_bias(e, rule, total.at[0], m0 + row);
}

template <Precision P, Layout LAYOUT, int TILE>
static void launch_tiles(Matmul p, Epilogue e) {
    dim3 grid(ceil_div(p.M, TILE), ceil_div(p.N, TILE) + (e.rule != NULL));
    size_t bytes = sizeof(Chunk<Element<P>, LAYOUT, TILE>);
    launch_early(matmul_kernel<P, LAYOUT, TILE>, grid, BLOCK, bytes, p.stream, p, e);
}

template <Precision P, Layout LAYOUT>
static void launch_matmul(Matmul p) {
    bool few_and_long = p.K > 64 && ceil_div(p.M, 32) * ceil_div(p.N, 32) < 64;
    (few_and_long ? launch_tiles<P, LAYOUT, 16> : launch_tiles<P, LAYOUT, 32>)(p, epilogue_of(p));
}

template <Precision P>
static void launch_matmul(Matmul p) {
    if (p.layout == FORWARD) launch_matmul<P, FORWARD>(p);
    else if (p.layout == INPUT_GRADIENT) launch_matmul<P, INPUT_GRADIENT>(p);
    else launch_matmul<P, WEIGHT_GRADIENT>(p);
}

static void matmul_fused(Matmul p) {
    void (*const by_precision[])(Matmul) = {launch_matmul<FP32>, launch_matmul<TF32>, launch_matmul<FP16>,
                                            launch_matmul<BF16>};
    by_precision[p.precision](p);
}
VERSION("fused", matmul_fused, IS_DEFAULT | FUSED | TAKES_ALL, "small tiles, K split among warps, and an epilogue");

// ---- Large products ----

// On Hopper, a block makes 128x128 of c. One thread has TMA fill a ring of stages, and two warpgroups multiply straight
// from them (dev/matmul/17_wgmma.cu is the lesson). Two blocks share an SM, so one's epilogue hides behind the other's
// sums.
struct LargeStage {
    SwizzledBox a[2], b[2];
};
enum { LARGE_TILE = 2 * BOX, LARGE_STAGES = 3, OVER_HALF_AN_SM = 120 << 10 };

// A warp finishes its 16 rows of sums, four at a time so that their loads overlap.
__device__ inline void finish_rows(const Epilogue &e, Rule rule, const float (*sums)[LARGE_TILE + 8], int m, int n) {
    const int AT_ONCE = 4;
#pragma unroll 1
    for (int first = 0; first < 16; first += AT_ONCE) {
        Inputs4 loaded[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) loaded[i] = begin4(e, m + first + i, n, ALIGNED);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            finish4(e, rule, loaded[i], *(Four<float> *)&sums[first + i][n % LARGE_TILE], m + first + i, n, ALIGNED);
    }
}

template <Precision P, Layout LAYOUT>
__global__ static void __launch_bounds__(BLOCK + 32, 2)
    large_kernel(Matmul p, Epilogue e, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    const bool A_K_MAJOR = LAYOUT != WEIGHT_GRADIENT, B_K_MAJOR = LAYOUT == FORWARD;
    __shared__ uint64_t full[LARGE_STAGES], empty[LARGE_STAGES];
    LargeStage *ring = (LargeStage *)(dynamic_shared + -shared_address(dynamic_shared) % alignof(LargeStage));
    int m0 = blockIdx.y * LARGE_TILE, n0 = blockIdx.x * LARGE_TILE, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    int m = m0 + 16 * warp, n = n0 + 4 * lane, turns = ceil_div(p.K, BOX);
    bool by_ones = n0 >= p.N;
    if (threadIdx.x < LARGE_STAGES)
        mbarrier_init(&full[threadIdx.x], 1), mbarrier_init(&empty[threadIdx.x], BLOCK / 32);
    const uint32_t ONES = P == FP16 ? 0x3c003c00 : 0x3f803f80;
    for (int s = 0; by_ones && s < LARGE_STAGES; s++)
        for (int i = threadIdx.x; i < BOX * BOX / 4; i += blockDim.x)
            ((uint4 *)ring[s].b)[i] = {ONES, ONES, ONES, ONES};
    fence_for_async();
    __syncthreads(); // the mbarriers and the ones are there

    if (warp == BLOCK / 32) {
        for (int turn = 0; turn < turns && lane == 0; turn++) {
            int s = turn % LARGE_STAGES;
            mbarrier_wait(&empty[s], turn / LARGE_STAGES - 1);
            mbarrier_expect(&full[s], by_ones ? sizeof ring->a : sizeof *ring);
            for (int i = 0; i < 2; i++) start_box<A_K_MAJOR>(ring[s].a[i], a, m0 + i * BOX, turn * BOX, &full[s]);
            for (int i = 0; i < 2 && !by_ones; i++)
                start_box<B_K_MAJOR>(ring[s].b[i], b, n0 + i * BOX, turn * BOX, &full[s]);
        }
        return;
    }
    Rule rule = e.rule ? *e.rule : Rule{};
    for (float *state : {e.weights.params, e.weights.moment1, e.weights.moment2}) // these come from memory meanwhile
        for (int i = lane / 4, j = n0 + lane % 4 * 32; state && i < min(16, p.M - m) && j < p.N; i += 8)
            prefetch_to_l2(state + (m + i) * p.N + j);
    float2 sums[LARGE_TILE / 8][2] = {};
    for (int turn = 0; turn < turns; turn++) {
        int s = turn % LARGE_STAGES;
        mbarrier_wait(&full[s], turn / LARGE_STAGES);
        start_wgmmas<P, A_K_MAJOR, B_K_MAJOR>(sums, &ring[s].a[warp / 4], ring[s].b);
        wait_for_wgmmas<1>(sums); // this stage's are still running, so it is the one before that is free
        if (turn > 0 && lane == 0) mbarrier_arrive(&empty[(turn - 1) % LARGE_STAGES]);
    }
    wait_for_wgmmas<0>(sums);

    // Each warp passes its 16 rows through the ring's memory, so that neighbouring lanes finish neighbouring columns.
    float(*rows)[LARGE_TILE + 8] = (float(*)[LARGE_TILE + 8]) ring + 16 * warp;
    sync_warps(1, BLOCK / 32); // both warpgroups are done with the ring
#pragma unroll
    for (int j = 0; j < LARGE_TILE / 8; j++)
        for (int half = 0; half < 2; half++)
            *(float2 *)&rows[8 * half + lane / 4][8 * j + lane % 4 * 2] = sums[j][half];
    __syncwarp();
    if (by_ones && lane < min(16, p.M - m)) finish_bias(e, rule, rows[lane][0], m + lane);
    if (n >= p.N) return;

    // The epilogue's choices, made afresh for each of 16 rows, would take longer than the sums did. Spelling out the
    // usual case lets the compiler make them.
    const auto USUAL = LAYOUT == FORWARD          ? Epilogue::BIAS_RELU
                       : LAYOUT == INPUT_GRADIENT ? Epilogue::RELU_GRADIENT
                                                  : Epilogue::OPTIMIZE;
    if (e.kind == USUAL && p.N % 4 == 0 && m + 16 <= p.M) {
        e.kind = USUAL, e.out.precision = P, e.in.precision = LAYOUT == INPUT_GRADIENT ? P : FP32;
        if (USUAL == Epilogue::OPTIMIZE && rule.optimizer != SGD) return finish_rows(e, rule, rows, m, n);
        rule.optimizer = SGD, e.weights.moment1 = e.weights.moment2 = NULL;
        return finish_rows(e, rule, rows, m, n);
    }
    for (int i = 0; i < min(16, p.M - m); i++)
        finish4(e, rule, begin4(e, m + i, n, p.N - n), *(Four<float> *)&rows[i][4 * lane], m + i, n, p.N - n);
#endif
}

static void matmul_large(Matmul p) {
    static const decltype(&large_kernel<FP16, FORWARD>) KERNELS[2][LAYOUTS] = {
        {large_kernel<FP16, FORWARD>, large_kernel<FP16, INPUT_GRADIENT>, large_kernel<FP16, WEIGHT_GRADIENT>},
        {large_kernel<BF16, FORWARD>, large_kernel<BF16, INPUT_GRADIENT>, large_kernel<BF16, WEIGHT_GRADIENT>}};
    Epilogue e = epilogue_of(p);
    CUtensorMap a = p.layout == WEIGHT_GRADIENT ? tensor_map(p.a, p.K, p.M, p.lda) : tensor_map(p.a, p.M, p.K, p.lda);
    CUtensorMap b = p.layout == FORWARD ? tensor_map(p.b, p.N, p.K, p.ldb) : tensor_map(p.b, p.K, p.N, p.ldb);
    dim3 grid(ceil_div(p.N, LARGE_TILE) + (e.rule != NULL), ceil_div(p.M, LARGE_TILE));
    size_t bytes = LARGE_STAGES * sizeof(LargeStage) + alignof(LargeStage);
    // With about an SM for each block, pairing them up would only leave other SMs idle.
    if (p.layout != WEIGHT_GRADIENT && grid.x * grid.y <= 128) bytes = OVER_HALF_AN_SM;
    auto kernel = KERNELS[p.precision == BF16][p.layout];
    allow_shared_bytes(kernel, OVER_HALF_AN_SM);
    kernel<<<grid, BLOCK + 32, bytes, p.stream>>>(p, e, a, b);
}
VERSION("large", matmul_large, IS_DEFAULT | FUSED | TAKES_FP16 | TAKES_BF16 | NEEDS_SM90A,
        "128x128 tiles by wgmma and TMA, and an epilogue");

// Of our epilogues, cuBLAS has only BIAS_RELU.
static void matmul_cublaslt(Matmul p) {
    Epilogue e = epilogue_of(p);
    cublaslt_multiply(p, e.out.at, e.out.ld, e.out.precision, e.kind == Epilogue::BIAS_RELU ? e.bias_copy.at : NULL);
}
VERSION("cublaslt", matmul_cublaslt, IS_DEFAULT | TAKES_ALL, "NVIDIA's cuBLASLt, which takes large products");

#endif
#ifndef KERNELS_ONLY

#include "mlpc/device.cuh"
#include "mlpc/profile.cuh"
#include "mlpc/swap.cuh"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

// The epilogue as a kernel of its own, on c (M,N): for a matmul that has none, and to convert between precisions.
__global__ static void finish_kernel(const float *c, Epilogue e, int M, int N) {
    wait_for_previous_kernel();
    int fours = ceil_div(N, 4), m = thread_number() / fours, n = thread_number() % fours * 4;
    if (m >= M) return;
    Four<float> sums = load4(c + (size_t)m * N + n, N - n);
    finish4(e, e.rule ? *e.rule : Rule{}, begin4(e, m, n, N - n), sums, m, n, N - n);
}

static void finish(const float *c, Epilogue e, int M, int N, cudaStream_t stream) {
    launch_early(finish_kernel, ceil_div(M * ceil_div(N, 4), BLOCK), BLOCK, 0, stream, c, e, M, N);
}

static void convert(Operand to, const float *from, int rows, int cols, cudaStream_t stream) {
    if (to.at != from) finish(from, {Epilogue::STORE, to}, rows, cols, stream);
}

// ---------------------------------------------------------------------------------------------------------------------
// The trainer's state

// What every run of a command shares. The images are on the device, as raw bytes.
static Gpu gpu;
static Kernels kernels;
static Images train_images, test_images, unlabelled_images;

// One pass of `rows` images through the layers. Each matrix has an fp32 form, for the small ops, and a form for the
// matmuls. With 32-bit operands the two are the same memory; with 16-bit ones a fused step writes only the second.
struct Matrix {
    float *values;
    Operand operand;
};

struct Network {
    int rows;
    Precision precision;
    Operand w[MAX_LAYERS], bias[MAX_LAYERS];
    Matrix x[MAX_LAYERS + 1], dx[MAX_LAYERS + 1]; // layer l reads x[l] and writes x[l + 1]
    const int *labels;                            // (rows)
    float *probs, *losses;                        // (rows,classes) and (rows)
};

// What an engine consumes: the batches of some steps, shuffled, distorted and converted. There are two, so that one can
// be filled while the other is trained on.
struct Feed {
    Operand x;             // (steps * rows, pixels)
    int *labels;           // (steps,rows); -1 marks padding
    Rule *rules;           // (steps)
    float *losses;         // (steps,rows), which `layers` writes
    cudaEvent_t used;      // the engine has finished with this feed
    cudaGraphExec_t graph; // `layers` on all of it
};

// How `resident` would run a network, or why it cannot.
struct Residency {
    const char *obstacle;
    bool cluster = false;
    int rows = 0, blocks = 0, at_once = 0; // the batch as padded; how many such runs fit on the GPU together
};

struct Trainer {
    Run *run;
    bool resident, large; // the engine; whether `layers` has large products
    Residency residency;
    cudaStream_t stream, side, feeder; // the step; its weight gradients; the next feed
    cudaEvent_t order;
    Stopwatch stopwatch;
    Arena arena;
    State state;
    float *gradients, *losses; // as the parameters; (an epoch's images)
    void *workspaces[3];       // one for each stream
    Network training, evaluation;
    int rows, feed_steps; // of a batch in a feed; in a feed
    Feed feeds[2];
    int *indices;                                  // (images in a feed), and for distorting them:
    float *affine, *noise, *field, *warped, *taps; // as in cpu::augment
    struct Mailbox *mail;                          // resident's, in L2
    long long *cycles;                             // resident's, under --profile
    OpFilter *filter;                              // layers', under --profile
};

// ---------------------------------------------------------------------------------------------------------------------
// Feeding: the images never leave the GPU, and the host only says which steps come next

struct Schedule {
    Settings settings;
    int first_step, steps, epoch_steps, total_steps, rows;
};

// A thread for each place in each batch: which image goes there, and how it is distorted. Padding repeats image 0.
__global__ static void shuffle_kernel(Feed feed, int *indices, float *affine, Images images, Schedule s) {
    int slot = thread_number(), row = slot % s.rows, step = s.first_step + slot / s.rows;
    if (slot >= s.steps * s.rows) return;
    int epoch = step / s.epoch_steps, position = step % s.epoch_steps * s.settings.batch + row;
    bool real = row < s.settings.batch && position < images.count;
    int index = indices[slot] = real ? cpu::shuffled(s.settings.seed, epoch, position, images.count) : 0;
    feed.labels[slot] = real ? images.labels[index] : -1;
    if (row == 0) feed.rules[slot / s.rows] = cpu::rule_for_step(&s.settings, step, s.total_steps);
    if (s.settings.augment) cpu::draw_affine(affine + 6 * slot, &s.settings, epoch, index, images.height, images.width);
}

__global__ static void noise_kernel(float *noise, const int *indices, float distortion, uint64_t key, int size) {
    for (int i = threadIdx.x; i < size; i += blockDim.x)
        noise[(size_t)blockIdx.x * size + i] = cpu::draw_displacement(distortion, key, indices[blockIdx.x], i, size);
}

// x (count,x.ld) = images[indices], or all the images in order, normalized. A block does 16 images, and a thread four
// pixels of one. With `tiled`, x is stored in the order that `resident` loads it: see find_images().
template <class Grey>
__global__ static void gather_kernel(Operand x, const Grey *images, const int *indices, int count, int size, float mean,
                                     bool tiled, float sharpen = 0) {
    int q = threadIdx.x % 4, half = threadIdx.x / 4 % 2, g = threadIdx.x / 8 % 8, row = 16 * blockIdx.x + 8 * half + g;
    if (row >= count) return;
    const Grey *image = images + (size_t)(indices ? indices[row] : row) * size;
#pragma unroll 4
    for (int pixel = threadIdx.x / 64 * 16 + 4 * q; pixel < x.ld; pixel += BLOCK / 4) {
        Four<Grey> grey = load4(image + pixel, size - pixel);
        Four<float> v;
        if constexpr (std::is_same_v<Grey, float>) // only distorted images
            for (float &level : grey.at) level = cpu::sharpen(level, sharpen);
        for (int j = 0; j < 4; j++) v.at[j] = pixel + j < size ? cpu::normalize(grey.at[j], mean) : 0;
        if (tiled) {
            uint32_t *words =
                (uint32_t *)x.at + (size_t)blockIdx.x * 8 * x.ld + (pixel / 16 * 32 + 4 * g + q) * 4 + half;
            words[0] = pack(v.at[0], v.at[1]);
            words[2] = pack(v.at[2], v.at[3]);
        } else {
            store4(x, row, pixel, v, x.ld - pixel);
        }
    }
}

static void fill_feed(Trainer *t, Feed *feed, int first_step, int steps) {
    const Run *r = t->run;
    const Settings *settings = &r->options.settings;
    const Images &images = train_images;
    int count = steps * t->rows, size = image_size(&images), blocks = ceil_div(count, 16);
    Schedule schedule = {*settings, first_step, steps, r->epoch_steps, r->total_steps, t->rows};
    shuffle_kernel<<<ceil_div(count, 64), 64, 0, t->feeder>>>(*feed, t->indices, t->affine, images, schedule);
    if (settings->augment == NO_AUGMENT) {
        gather_kernel<<<blocks, BLOCK, 0, t->feeder>>>(feed->x, images.pixels, t->indices, count, size, r->model.mean,
                                                       t->resident);
        return;
    }
    if (settings->augment == ELASTIC) {
        int epoch = first_step / r->epoch_steps;
        noise_kernel<<<count, 128, 0, t->feeder>>>(t->noise, t->indices, cpu::distortion_in_epoch(settings, epoch),
                                                   random_key(settings->seed, RANDOM_ELASTIC, epoch), 2 * size);
        run(kernels.version[BLUR], Blur{t->field, t->noise, t->taps, 2 * count, images.height, images.width,
                                        cpu::ELASTIC_RADIUS, t->workspaces[2], t->feeder});
    }
    run(kernels.version[WARP],
        Warp{t->warped, images.pixels, t->indices, t->affine, settings->augment == ELASTIC ? t->field : NULL, count,
             images.height, images.width, t->workspaces[2], t->feeder});
    gather_kernel<<<blocks, BLOCK, 0, t->feeder>>>(feed->x, t->warped, NULL, count, size, r->model.mean, t->resident,
                                                   (float)settings->sharpen);
}

// ---------------------------------------------------------------------------------------------------------------------
// The `layers` engine, op by op: cpu::forward, cpu::backward and cpu::optimize, a kernel or two for each op.
// Some swaps run this step. It is also the one to read before the fused step below, which is the default.

// Names the kernels that follow, for --profile.
static void begin_op(Trainer *t, const char *name, int layer = UNSET) {
    if (t->filter) t->stream = t->side = stream_for_op(t->filter, name, layer);
}

// From about here a product fills the GPU, and large tiles win.
static bool is_large(int M, int N, int K) { return (double)M * N * K >= 1 << 28; }

static const Version *choose_matmul(const Trainer *t, Matmul p) {
    const Version *asked = kernels.version[MATMUL];
    if (p.layout != FORWARD && (asked->flags & FORWARD_ONLY)) return find_version(MATMUL, "fused");
    if (!t->large || !is_large(p.M, p.N, p.K)) return asked;
    // Going backward, fusing is worth more than cuBLAS's lead in the product itself.
    return find_version(MATMUL, p.layout != FORWARD && p.precision >= FP16 && gpu.has_wgmma ? "large" : "cublaslt");
}

// A product and its epilogue. A version that cannot do the epilogue leaves its sums in `scratch` (M,N).
static void multiply(Trainer *t, Layout layout, Epilogue e, float *scratch, Operand a, Operand b, int M, int N, int K,
                     cudaStream_t stream) {
    Matmul p = {scratch, a.at, b.at, M, N, K, a.ld, b.ld, N, layout, a.precision, &e, t->workspaces[stream == t->side],
                stream};
    const Version *version = choose_matmul(t, p);
    bool by_cublas = version == find_version(MATMUL, "cublaslt");
    if ((version->flags & FUSED) || (by_cublas && e.kind == Epilogue::BIAS_RELU)) return run(version, p);
    if (e.rule) { // with no columns, only the blocks that update the bias are left
        Matmul bias_only = p;
        bias_only.N = 0;
        matmul_fused(bias_only);
    }
    p.epilogue = NULL;
    run(version, p);
    finish(scratch, e, M, N, stream);
}

// From the images in x[0] to the logits.
static void forward(Trainer *t, const Network *net) {
    const Shape *shape = &t->run->model.shape;
    for (int l = 0; l < shape->layers; l++) {
        int B = net->rows, K = shape->width[l], N = shape->width[l + 1];
        Matrix y = net->x[l + 1];
        float *bias = t->state.params + shape->bias[l];
        bool hidden = l + 1 < shape->layers, relu_adds_bias = hidden && (kernels.version[RELU]->flags & FUSED);
        begin_op(t, "forward", l);
        Epilogue e = {relu_adds_bias ? Epilogue::STORE : Epilogue::BIAS, as_fp32(y.values, N), as_fp32(bias, 0)};
        multiply(t, FORWARD, e, y.values, net->x[l].operand, net->w[l], B, N, K, t->stream);
        if (!hidden) break;
        run(kernels.version[RELU], Relu{y.values, y.values, relu_adds_bias ? bias : NULL, NULL, B, N, t->stream});
        convert(y.operand, y.values, B, N, t->stream);
    }
}

static Crossentropy describe_loss(Trainer *t, const Network *net) {
    const Shape *shape = &t->run->model.shape;
    float *logits = net->x[shape->layers].values, *dlogits = net->dx[shape->layers].values;
    float *probs = kernels.version[CROSSENTROPY]->flags & FUSED ? NULL : net->probs;
    float smoothing = (float)t->run->options.settings.label_smoothing;
    return {net->losses, dlogits, logits, probs, net->labels, smoothing, net->rows, classes_of(shape), t->stream};
}

// From the logits to the losses and the gradient at the logits.
static void measure_loss(Trainer *t, const Network *net) {
    begin_op(t, "softmax and crossentropy");
    Crossentropy p = describe_loss(t, net);
    if (p.probs) run(kernels.version[SOFTMAX], Softmax{net->probs, p.logits, p.rows, p.cols, t->stream});
    run(kernels.version[CROSSENTROPY], p);
    convert(net->dx[t->run->model.shape.layers].operand, p.dlogits, p.rows, p.cols, t->stream);
}

// A layer's weight and bias gradients are independent. The CPU takes them in the other order, which suits its caches.
static void backward(Trainer *t, const Network *net) {
    const Shape *shape = &t->run->model.shape;
    for (int l = shape->layers - 1; l >= 0; l--) {
        int B = net->rows, K = shape->width[l], N = shape->width[l + 1];
        Matrix x = net->x[l], dx = net->dx[l], dy = net->dx[l + 1];
        float *dw = t->gradients + shape->weight[l], *dbias = t->gradients + shape->bias[l];
        begin_op(t, "weight gradient", l);
        multiply(t, WEIGHT_GRADIENT, {Epilogue::STORE, as_fp32(dw, K)}, dw, dy.operand, x.operand, N, K, B, t->stream);
        begin_op(t, "bias gradient", l);
        run(kernels.version[REDUCE], Reduce{dbias, dy.values, B, N, t->workspaces[0], t->stream});
        if (l == 0) break;
        begin_op(t, "input gradient and relu", l);
        multiply(t, INPUT_GRADIENT, {Epilogue::STORE, as_fp32(dx.values, K)}, dx.values, dy.operand, net->w[l], B, K, N,
                 t->stream);
        run(kernels.version[RELU], Relu{dx.values, dx.values, NULL, x.values, B, K, t->stream});
        convert(dx.operand, dx.values, B, K, t->stream);
    }
}

__global__ static void direction_kernel(float *gradients, State state, const Rule *rule, int count) {
    int i = thread_number();
    if (i < count) gradients[i] = cpu::direction(*rule, gradients[i], state.params[i], state.moment1, state.moment2, i);
}

// The fp32 weights are the true ones. 16-bit matmuls read a rounded copy.
static void round_weights(Trainer *t, const Network *net) {
    const Shape *shape = &t->run->model.shape;
    for (int l = 0; l < shape->layers; l++) {
        convert(net->w[l], t->state.params + shape->weight[l], shape->width[l + 1], shape->width[l], t->stream);
        convert(net->bias[l], t->state.params + shape->bias[l], 1, shape->width[l + 1], t->stream);
    }
}

static void optimize(Trainer *t, const Network *net, const Rule *rule) {
    int count = t->run->model.shape.size;
    begin_op(t, "update");
    direction_kernel<<<ceil_div(count, BLOCK), BLOCK, 0, t->stream>>>(t->gradients, t->state, rule, count);
    run(kernels.version[UPDATE], Update{t->state.params, t->gradients, &rule->rate, count, t->stream});
    round_weights(t, net);
}

static void step_op_by_op(Trainer *t, const Network *net, const Rule *rule) {
    forward(t, net);
    measure_loss(t, net);
    backward(t, net);
    optimize(t, net, rule);
}

// ---------------------------------------------------------------------------------------------------------------------
// The `layers` engine, fused: 784-256-10 in 4 kernels a step where it took 20, and many steps in one graph

// ReLU, bias gradient and update ride in the matmuls' epilogues. A swap of any of them needs the step op by op.
static bool is_fused() { return !kernels.swapped[RELU] && !kernels.swapped[REDUCE] && !kernels.swapped[UPDATE]; }

// Through the first `layers` layers, with one kernel each.
static void forward_fused(Trainer *t, const Network *net, int layers) {
    const Shape *shape = &t->run->model.shape;
    for (int l = 0; l < layers; l++) {
        int B = net->rows, K = shape->width[l], N = shape->width[l + 1];
        Matrix y = net->x[l + 1];
        Epilogue e = {Epilogue::BIAS, as_fp32(y.values, N), as_fp32(t->state.params + shape->bias[l], 0)};
        if (l + 1 < shape->layers) e.kind = Epilogue::BIAS_RELU, e.out = y.operand, e.bias_copy = net->bias[l];
        begin_op(t, "forward", l);
        multiply(t, FORWARD, e, y.values, net->x[l].operand, net->w[l], B, N, K, t->stream);
    }
}

// With few classes, the last layer is too little work to be worth three kernels. Here a block takes one image from x
// (K) to its logits (a warp a class), its loss, and back to dx. The weights w (classes,K) are the fp32 ones.
const int MAX_HEAD_CLASSES = 32;
__global__ static void head_kernel(Crossentropy p, Operand x, Operand dx, Operand dlogits, const float *w,
                                   const float *bias, int K) {
    __shared__ float logits[MAX_HEAD_CLASSES], d[MAX_HEAD_CLASSES];
    int row = blockIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    wait_for_previous_kernel();
    int label = p.labels[row];
    float sum = lane == 0 ? bias[warp] : 0;
#pragma unroll 2
    for (int k = 4 * lane; k < K; k += 4 * 32) {
        Four<float> weights = load4(w + warp * K + k, K - k), inputs = as_floats(load4(x, row, k, K - k), x.precision);
        for (int j = 0; j < 4; j++) sum += weights.at[j] * inputs.at[j];
    }
    sum = warp_sum(sum);
    if (lane == 0) logits[warp] = sum;
    __syncthreads(); // the logits are in
    if (warp == 0) crossentropy_row(p, row, label, logits, d);
    __syncthreads(); // their gradient is in
    if (warp == p.cols - 1 && lane < p.cols) store4(dlogits, row, lane, {{d[lane]}}, 1);
    Epilogue e = {Epilogue::RELU_GRADIENT, dx, x};
    for (int k = threadIdx.x; k < K; k += blockDim.x) {
        Inputs4 loaded = begin4(e, row, k, 1);
        float gradient = 0;
#pragma unroll 10
        for (int c = 0; c < p.cols; c++) gradient += d[c] * w[c * K + k];
        finish4(e, {}, loaded, {{gradient}}, row, k, 1);
    }
}

// Backward, a layer is two kernels. Its weights change only after the input gradient has read them, and nothing else
// waits for that change, so it runs on a second stream, beside the layers below.
static void backward_fused(Trainer *t, const Network *net, const Rule *rule, bool head_done) {
    const Shape *shape = &t->run->model.shape;
    const State &s = t->state;
    auto state_at = [&](int i) {
        return State{s.params + i, s.moment1 ? s.moment1 + i : NULL, s.moment2 ? s.moment2 + i : NULL};
    };
    for (int l = shape->layers - 1; l >= 0; l--) {
        int B = net->rows, K = shape->width[l], N = shape->width[l + 1];
        Operand dy = net->dx[l + 1].operand, x = net->x[l].operand;
        if (l > 0 && !(head_done && l + 1 == shape->layers)) {
            begin_op(t, "input gradient", l);
            multiply(t, INPUT_GRADIENT, {Epilogue::RELU_GRADIENT, net->dx[l].operand, x}, net->dx[l].values, dy,
                     net->w[l], B, K, N, t->stream);
        }
        Epilogue e = {Epilogue::OPTIMIZE, net->precision >= FP16 ? net->w[l] : Operand{}};
        e.weights = state_at(shape->weight[l]), e.in = as_fp32(e.weights.params, K);
        e.biases = state_at(shape->bias[l]), e.bias_copy = net->bias[l], e.rule = rule;
        begin_op(t, "weight gradient and update", l);
        if (l > 0) order_streams(t->stream, t->side, t->order);
        multiply(t, WEIGHT_GRADIENT, e, t->gradients + shape->weight[l], dy, x, N, K, B, l > 0 ? t->side : t->stream);
    }
    order_streams(t->side, t->stream, t->order);
}

static void step_fused(Trainer *t, const Network *net, const Rule *rule) {
    const Shape *shape = &t->run->model.shape;
    int last = shape->layers - 1;
    bool head = classes_of(shape) <= MAX_HEAD_CLASSES && !kernels.swapped[MATMUL] && !kernels.swapped[SOFTMAX] &&
                !kernels.swapped[CROSSENTROPY];
    if (head) {
        forward_fused(t, net, last);
        begin_op(t, "forward, loss and input gradient", last);
        launch_early(head_kernel, net->rows, 32 * classes_of(shape), 0, t->stream, describe_loss(t, net),
                     net->x[last].operand, net->dx[last].operand, net->dx[last + 1].operand,
                     t->state.params + shape->weight[last], t->state.params + shape->bias[last], shape->width[last]);
    } else {
        forward_fused(t, net, shape->layers);
        measure_loss(t, net);
    }
    backward_fused(t, net, rule, head);
}

static void enqueue_steps(Trainer *t, const Feed *feed, int steps) {
    Network net = t->training;
    net.x[0].operand = feed->x;
    for (int step = 0; step < steps; step++) {
        size_t first = (size_t)step * t->rows;
        net.x[0].operand.at = (char *)feed->x.at + first * feed->x.ld * operand_bytes(net.precision);
        net.labels = feed->labels + first, net.losses = feed->losses + first;
        (is_fused() ? step_fused : step_op_by_op)(t, &net, feed->rules + step);
    }
}

// Launching a kernel takes the host longer than the GPU takes to run it. A graph launches a whole feed's worth at once.
static void train_layers(Trainer *t, const Feed *feed, float *losses, int steps) {
    if (feed->graph && steps == t->feed_steps) CUDA_CHECK(cudaGraphLaunch(feed->graph, t->stream));
    else enqueue_steps(t, feed, steps);
    size_t bytes = t->training.rows * sizeof(float);
    CUDA_CHECK(cudaMemcpy2DAsync(losses, bytes, feed->losses, t->rows * sizeof(float), bytes, steps,
                                 cudaMemcpyDeviceToDevice, t->stream));
}

// ---------------------------------------------------------------------------------------------------------------------
// The `resident` engine: a whole feed of steps in one kernel. docs/performance.md has a diagram.
//
// A block owns 16 hidden units: their weights in both layers stay in its registers. It can compute those units, and
// later their gradients, without any other block. Only the logits need all the units. So each step has one exchange:
// every block sends its share of an image's logits to that image's owner, which adds them up, does the softmax, and
// sends the gradient back to all. The warps of a block have three jobs:
//
//   7 first-layer warps  hold 112 pixels' weights each, in the tensor cores' sums; the SGD update is itself a product
//   1 keeper warp        holds the second layer and the biases, and fetches images
//   4 head warps         take 8 images each from hidden sums to logits, and back; each may also own an image
//
// All matrices are in the tensor cores' layout (mlpc/ptx.cuh): lane 4g + q holds row g, columns 2q and 2q + 1.

enum {
    UNITS = 16,
    FIRST_WARPS = 7,
    HEAD_WARPS = 4,
    RESIDENT_WARPS = FIRST_WARPS + 1 + HEAD_WARPS,
    STRIPS = 7,                                  // of 16 pixels, in a first-layer warp
    RESIDENT_PIXELS = FIRST_WARPS * STRIPS * 16, // 784; smaller images are padded
    TILE_PIECES = RESIDENT_PIXELS * 2,           // a tile is 16 images, and a piece 16 bytes
    MAX_GROUPS = 4,                              // a group is the one or two tiles that fit in registers at once
    MAX_BLOCKS = 64,
    CLUSTER_BLOCKS = 16,
    IMAGE_STAGES = 3,
};

// The warps run different code, and meet at three barriers in each step.
enum Meeting { SUMS_READY = 1, LOGITS_SENT, GRADIENTS_READY };
__device__ static void meet(Meeting barrier) { sync_warps(barrier, RESIDENT_WARPS); }

// The update adds rate * gradient * image to the weights, so rate * gradient is an fp16 operand, and would underflow at
// a small rate. Holding the weights times 256, which is exact, puts that error below the rounding of an fp32 weight.
const float WEIGHT_SCALE = 256;

// A lane holds four of a row's 16 columns, as a float4 whose element j is this column. Four logits held so are a
// letter.
__device__ static int column_of(int j) { return threadIdx.x % 4 * 2 + j % 2 + j / 2 * 8; }

// An image's letters in L2.
struct alignas(128) Mailbox {
    uint4 shares[MAX_BLOCKS][4], answer[4];
};

struct Resident {
    float *w1, *b1, *w2, *b2;
    int pixels, hidden, classes;
    const uint4 *images; // from gather_kernel
    const int *labels;
    const Rule *rules;
    float *losses; // (steps,batch)
    int first_step, steps, batch, groups;
    float smoothing;
    Mailbox *mail;
    long long *cycles;
};

struct Shared {
    // Each first-layer warp's part of the hidden sums (8 images,16 units), for each head warp. Groups alternate.
    float4 sums[2][FIRST_WARPS][HEAD_WARPS][32];
    // For each 8 images: (16 units,8 images) twice, the second times -rate * WEIGHT_SCALE; and (8 images,16 classes).
    uint2 hidden[4 * MAX_GROUPS][32], dhidden[4 * MAX_GROUPS][32], dlogits[4 * MAX_GROUPS][32];
    // The keeper's parameters, in the forms that the heads use.
    uint4 w2_forward[32], w2_backward[32], identity[32];
    float4 b1[32], b2[32];
    // In a cluster: the letters for the two images that this block owns, and the answers for all images.
    float4 shares[2][CLUSTER_BLOCKS][4], answers[32][4];
    uint64_t shares_ready[2], answers_ready[HEAD_WARPS], images_ready[IMAGE_STAGES];
};

__device__ static float &element(float4 &v, int j) { return (&v.x)[j]; }
__device__ static float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }
__device__ static float4 operator*(float s, float4 a) { return {s * a.x, s * a.y, s * a.z, s * a.w}; }

// ---- The exchange ----
// Image i's owner is head warp i / blocks of block i % blocks. Nobody can get a step ahead of its reader, since sending
// the next letter needs the answer to this one. So one place for each letter is enough.

// In a cluster, a letter goes straight into the reader's shared memory, and an mbarrier there counts its bytes.
struct ClusterPost {
    Shared &s;
    int warp, lane;

    __device__ ClusterPost(Shared &s, const Resident &, int warp) : s(s), warp(warp), lane(threadIdx.x % 32) {}
    __device__ void begin_step(bool is_owner, bool has_images) const {
        if (lane == 0 && is_owner) mbarrier_expect(&s.shares_ready[warp], sizeof s.shares[0]);
        if (lane == 0 && has_images) mbarrier_expect(&s.answers_ready[warp], 8 * sizeof s.answers[0]);
    }
    __device__ void send_share(int image, float4 letter, int) const {
        int owner = image / CLUSTER_BLOCKS;
        store_to_block(&s.shares[owner][blockIdx.x][lane % 4], letter, &s.shares_ready[owner], image % CLUSTER_BLOCKS);
    }
    // Lane 4g + q gets the sum of the letters q from blocks g, g + 8, ...
    __device__ float4 receive_shares(int, int step) const {
        mbarrier_wait(&s.shares_ready[warp], step);
        return s.shares[warp][lane / 4][lane % 4] + s.shares[warp][lane / 4 + 8][lane % 4];
    }
    __device__ void send_answer(int image, float4 letter, int) const {
        for (int half = 0; half < 2; half++)
            store_to_block(&s.answers[image][lane % 4], letter, &s.answers_ready[image / 8], 8 * half + lane / 4);
    }
    // Lane 4g + q gets letter q of this warp's image g, in each group.
    __device__ void receive_answers(float4 (&letters)[1], int step) const {
        mbarrier_wait(&s.answers_ready[warp], step);
        letters[0] = s.answers[8 * warp + lane / 4][lane % 4];
    }
};

// Without one, letters go through L2. Each float carries the step's parity in its lowest bit, so a reader can tell a
// new one from the last step's by looking at it: there is no flag to wait for, and so no fence before the flag.
struct L2Post {
    const Resident &p;
    int warp, lane;

    __device__ L2Post(Shared &, const Resident &p, int warp) : p(p), warp(warp), lane(threadIdx.x % 32) {}
    __device__ void send(uint4 *to, float4 v, int step) const {
        auto stamp = [&](float x) { return (__float_as_uint(x) & ~1u) | ((p.first_step + step) & 1); };
        store_to_l2(to, {stamp(v.x), stamp(v.y), stamp(v.z), stamp(v.w)});
    }
    template <int N>
    __device__ void receive(float4 (&letters)[N], const uint4 *from, int stride, int count, int step) const {
        uint32_t now = p.first_step + step, stale;
        uint4 v[N];
        for (int i = 0; i < N; i++) v[i] = {};
        do {
            for (int i = 0; i < N; i++)
                if (i < count) v[i] = load_from_l2(from + i * stride);
            stale = 0;
            for (int i = 0; i < N; i++)
                if (i < count) stale |= (v[i].x ^ now) | (v[i].y ^ now) | (v[i].z ^ now) | (v[i].w ^ now);
        } while (__any_sync(ALL_LANES, opaque(stale) & 1));
        for (int i = 0; i < N; i++) letters[i] = *(float4 *)&v[i];
    }
    __device__ void begin_step(bool, bool) const {}
    __device__ void send_share(int image, float4 letter, int step) const {
        send(&p.mail[image].shares[blockIdx.x][lane % 4], letter, step);
    }
    __device__ float4 receive_shares(int image, int step) const {
        float4 v[MAX_BLOCKS / 8];
        receive(v, &p.mail[image].shares[lane / 4][lane % 4], 8 * 4, ceil_div(gridDim.x - lane / 4, 8), step);
        return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
    }
    __device__ void send_answer(int image, float4 letter, int step) const {
        if (lane < 4) send(&p.mail[image].answer[lane], letter, step);
    }
    __device__ void receive_answers(float4 (&letters)[MAX_GROUPS], int step) const {
        receive(letters, &p.mail[8 * warp + lane / 4].answer[lane % 4], 32 * sizeof(Mailbox) / sizeof(uint4), p.groups,
                step);
    }
};

// Moves a lane's part of a 16x8 tile, from (row,col), to or from a matrix that may be smaller than the tiles. What lies
// outside is 0, and stays 0 in training.
struct Padded {
    float *at;
    int rows, cols, row_step, col_step;

    __device__ bool has(int row, int col, int j) const { return row + j / 2 * 8 < rows && col + j % 2 < cols; }
    __device__ int index(int row, int col, int j) const {
        return (row + j / 2 * 8) * row_step + (col + j % 2) * col_step;
    }
    __device__ float4 load(int row, int col) const {
        float4 v = {};
        for (int j = 0; j < 4; j++)
            if (has(row, col, j)) element(v, j) = at[index(row, col, j)];
        return v;
    }
    __device__ void store(int row, int col, float4 v) const {
        for (int j = 0; j < 4; j++)
            if (has(row, col, j)) at[index(row, col, j)] = element(v, j);
    }
};

// ---- The first-layer warps ----

// Where this lane's images for a step are. A piece is its part of a left operand: pixels 4q to 4q + 3 of a strip, for
// images g and g + 8. Those stand in for columns 2q, 2q + 1, 2q + 8 and 2q + 9, since a sum does not mind the order.
template <bool CLUSTER, int TILES>
__device__ static const uint4 *find_images(Shared &s, const Resident &p, int step, int group) {
    int mine = threadIdx.x / 32 * STRIPS * 32 + threadIdx.x % 32;
    if (!CLUSTER) return p.images + (step * p.groups + group) * TILES * TILE_PIECES + mine;
    mbarrier_wait(&s.images_ready[step % IMAGE_STAGES], step / IMAGE_STAGES);
    return (const uint4 *)dynamic_shared + step % IMAGE_STAGES * TILES * TILE_PIECES + mine;
}

template <bool CLUSTER, int TILES>
__device__ static void first_layer(Shared &s, const Resident &p) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32, groups = CLUSTER ? 1 : p.groups;
    int unit = UNITS * blockIdx.x + lane / 4, pixel = 16 * STRIPS * warp + 4 * (lane % 4);
    Padded w1 = {p.w1, p.hidden, p.pixels, p.pixels, 1};
    float4 w[2 * STRIPS];   // each (16 units,8 pixels)
    uint4 x[STRIPS][TILES]; // each (16 images,16 pixels). As one is used for the last time, the next is loaded over it.
#pragma unroll
    for (int j = 0; j < 2 * STRIPS; j++) w[j] = WEIGHT_SCALE * w1.load(unit, pixel + j / 2 * 16 + j % 2 * 2);
    const uint4 *next = find_images<CLUSTER, TILES>(s, p, 0, 0);
    auto load_strip = [&](int k) {
        for (int t = 0; t < TILES; t++)
            x[k][t] = CLUSTER ? next[t * TILE_PIECES + 32 * k] : __ldg(&next[t * TILE_PIECES + 32 * k]);
    };
#pragma unroll
    for (int k = 0; k < STRIPS; k++) load_strip(k);
    if (warp == 0) s.identity[lane] = identity_operand();

    auto forward = [&](int group, bool load_next) { // z = x w^T
        float4 z[TILES][2] = {};
#pragma unroll
        for (int k = 0; k < STRIPS; k++) {
            float4 left = w[2 * k], right = w[2 * k + 1]; // rounded to fp16, sums have a right operand's layout
            for (int t = 0; t < TILES; t++) {
                mma(z[t][0], x[k][t], pack(left.x, left.y), pack(right.x, right.y));
                mma(z[t][1], x[k][t], pack(left.z, left.w), pack(right.z, right.w));
            }
            if (load_next) load_strip(k);
        }
        for (int t = 0; t < TILES; t++) {
            s.sums[group % 2][warp][2 * t][lane] = {z[t][0].x, z[t][0].y, z[t][1].x, z[t][1].y};
            s.sums[group % 2][warp][2 * t + 1][lane] = {z[t][0].z, z[t][0].w, z[t][1].z, z[t][1].w};
        }
        meet(SUMS_READY);
    };
    auto transpose_images = [&] {
        uint4 identity = s.identity[lane]; // read here, so that the compiler cannot move the transposing any earlier
#pragma unroll
        for (int k = 0; k < STRIPS; k++)
            for (int t = 0; t < TILES; t++)
                transpose(x[k][t].x, x[k][t].y, identity), transpose(x[k][t].z, x[k][t].w, identity);
    };
    auto update = [&](int group) { // w += dhidden^T x
        uint4 dhidden[TILES];
        for (int t = 0; t < TILES; t++) {
            uint2 first = s.dhidden[4 * group + 2 * t][lane], second = s.dhidden[4 * group + 2 * t + 1][lane];
            dhidden[t] = make_uint4(first.x, first.y, second.x, second.y);
        }
#pragma unroll
        for (int k = 0; k < STRIPS; k++) {
            for (int t = 0; t < TILES; t++) {
                mma(w[2 * k], dhidden[t], x[k][t].x, x[k][t].y);
                mma(w[2 * k + 1], dhidden[t], x[k][t].z, x[k][t].w);
            }
            load_strip(k);
        }
    };

    for (int step = 0; step < p.steps; step++) {
        for (int group = 0; group + 1 < groups; group++) {
            next = find_images<CLUSTER, TILES>(s, p, step, group + 1);
            forward(group, true);
        }
        forward(groups - 1, false); // the last group stays in registers, and the update begins with it
        meet(LOGITS_SENT);          // now the tensor cores are idle until the answers come
        transpose_images();
        const uint4 *next_step = find_images<CLUSTER, TILES>(s, p, min(step + 1, p.steps - 1), 0);
        meet(GRADIENTS_READY);
        for (int group = groups - 1; group > 0; group--) {
            next = find_images<CLUSTER, TILES>(s, p, step, group - 1);
            update(group);
            transpose_images();
        }
        next = next_step;
        update(0);
    }
    // Without opaque(), the addresses and bounds of the first load would be kept in registers all along.
    unit = (int)opaque(unit), pixel = (int)opaque(pixel);
#pragma unroll
    for (int j = 0; j < 2 * STRIPS; j++) w1.store(unit, pixel + j / 2 * 16 + j % 2 * 2, 1 / WEIGHT_SCALE * w[j]);
}

// ---- The keeper ----

// Each block asks for a slice of a step's images. In a cluster, every slice is delivered to all 16 blocks.
template <bool CLUSTER, int TILES>
__device__ static void fetch_images(Shared &s, const Resident &p, int step) {
    int pieces = p.groups * TILES * TILE_PIECES, lane = threadIdx.x % 32;
    const uint4 *images = p.images + step * pieces;
    if (step >= p.steps) return;
    if (!CLUSTER) {
        for (int i = 8 * (32 * blockIdx.x + lane); i < pieces; i += 8 * 32 * gridDim.x) prefetch_to_l2(images + i);
    } else if (lane == 0) {
        int stage = step % IMAGE_STAGES, slice = pieces / CLUSTER_BLOCKS, first = blockIdx.x * slice;
        mbarrier_expect(&s.images_ready[stage], 16 * pieces);
        copy_to_cluster((uint4 *)dynamic_shared + stage * pieces + first, images + first, 16 * slice,
                        &s.images_ready[stage]);
    }
    __syncwarp();
}

template <bool CLUSTER, int TILES>
__device__ static void keeper(Shared &s, const Resident &p) {
    int lane = threadIdx.x % 32, first_unit = UNITS * blockIdx.x, groups = CLUSTER ? 1 : p.groups;
    Padded w2 = {p.w2, p.hidden, p.classes, 1, p.hidden}; // seen transposed
    float4 w[2], b1, b2;                                  // w is twice (16 units,8 classes). Only block 0's b2 counts.
    for (int h = 0; h < 2; h++) w[h] = w2.load(first_unit + lane / 4, column_of(2 * h));
    for (int j = 0; j < 4; j++) {
        element(b1, j) = first_unit + column_of(j) < p.hidden ? p.b1[first_unit + column_of(j)] : 0;
        element(b2, j) = column_of(j) < p.classes ? p.b2[column_of(j)] : -1e30f; // no softmax will notice such a class
    }
    for (int step = 0; step < IMAGE_STAGES - 1; step++) fetch_images<CLUSTER, TILES>(s, p, step);

    for (int step = 0; step < p.steps; step++) {
        uint4 operand = {pack(w[0].x, w[0].y), pack(w[0].z, w[0].w), pack(w[1].x, w[1].y), pack(w[1].z, w[1].w)};
        s.w2_backward[lane] = operand;
        transpose(operand.x, operand.y);
        transpose(operand.z, operand.w);
        s.w2_forward[lane] = operand, s.b1[lane] = b1, s.b2[lane] = blockIdx.x == 0 ? b2 : float4{};
        float rate = -p.rules[step].rate * p.rules[step].per_image;
        for (int group = 0; group < groups; group++) meet(SUMS_READY);
        meet(LOGITS_SENT);
        // Refill the previous step's stage: that step's answers came, so every block has left it. Images that are asked
        // for once the shares are in arrive after the exchange, and do not get in its way.
        if (CLUSTER) mbarrier_wait(&s.shares_ready[0], step);
        fetch_images<CLUSTER, TILES>(s, p, step + IMAGE_STAGES - 1);
        meet(GRADIENTS_READY);

        // The second layer's gradient is hidden * dlogits, and a row of ones sums a gradient over the images.
        const uint32_t one = pack(1, 1);
        const uint4 ones = {one, one, one, one};
        float4 dw[2] = {}, db1[2] = {}, db2[2] = {};
#pragma unroll TILES
        for (int i = 0; i < 2 * TILES * groups; i += 2) {
            uint2 h0 = s.hidden[i][lane], dh0 = s.dhidden[i][lane], d0 = s.dlogits[i][lane];
            uint2 h1 = s.hidden[i + 1][lane], dh1 = s.dhidden[i + 1][lane], d1 = s.dlogits[i + 1][lane];
            transpose(d0.x, d1.x);
            transpose(d0.y, d1.y);
            mma(dw[0], {h0.x, h0.y, h1.x, h1.y}, d0.x, d1.x);
            mma(dw[1], {h0.x, h0.y, h1.x, h1.y}, d0.y, d1.y);
            mma(db1[0], ones, dh0.x, dh1.x);
            mma(db1[1], ones, dh0.y, dh1.y);
            mma(db2[0], ones, d0.x, d1.x);
            mma(db2[1], ones, d0.y, d1.y);
        }
        for (int h = 0; h < 2; h++) w[h] = w[h] + rate * dw[h];
        b1 = b1 + 1 / WEIGHT_SCALE * float4{db1[0].x, db1[0].y, db1[1].x, db1[1].y};
        b2 = b2 + rate * float4{db2[0].x, db2[0].y, db2[1].x, db2[1].y};
    }

    for (int h = 0; h < 2; h++) w2.store(first_unit + lane / 4, column_of(2 * h), w[h]);
    for (int j = 0; j < 4; j++) {
        if (lane < 4 && first_unit + column_of(j) < p.hidden) p.b1[first_unit + column_of(j)] = element(b1, j);
        if (lane < 4 && blockIdx.x == 0 && column_of(j) < p.classes) p.b2[column_of(j)] = element(b2, j);
    }
}

// ---- The head warps ----

static const char *const PHASES[] = {"first layer: update and forward", "sum across warps, ReLU, logits",
                                     "logits travel to their owner",    "softmax",
                                     "gradients travel back",           "hidden gradient"};

// 0xffff for each of two fp16 activations that is positive.
__device__ static uint32_t relu_mask(uint32_t pair) { return __hgt2_mask(*(__half2 *)&pair, __float2half2_rn(0)); }

// The owner's softmax, over the letters of four neighbouring lanes. Returns the probabilities.
// Shifting by the maximum costs two shuffles on the critical path, so it is done only if the plain sum is out of range.
__device__ static float4 softmax_in_fours(float4 z, float *log_total) {
    float top = 0;
    float4 e = {quick_exp(z.x), quick_exp(z.y), quick_exp(z.z), quick_exp(z.w)};
    float total = warp_sum((e.x + e.y) + (e.z + e.w), 4);
    if (__builtin_expect(!(total > 1e-20f && total < 1e20f), 0)) { // the same in every lane
        top = warp_max(fmaxf(fmaxf(z.x, z.y), fmaxf(z.z, z.w)), 4);
        e = {quick_exp(z.x - top), quick_exp(z.y - top), quick_exp(z.z - top), quick_exp(z.w - top)};
        total = warp_sum((e.x + e.y) + (e.z + e.w), 4);
    }
    *log_total = top + __logf(total);
    return quick_reciprocal(total) * e;
}

template <bool CLUSTER, int TILES, bool PROFILE>
__device__ static void head(Shared &s, const Resident &p, int warp) {
    int lane = threadIdx.x % 32, g = lane / 4, groups = CLUSTER ? 1 : p.groups, rows = 16 * TILES * groups;
    int owned = warp * gridDim.x + blockIdx.x, next_label = owned < rows ? p.labels[owned] : -1;
    bool is_owner = owned < rows, has_images = TILES == 2 || warp < 2;
    Rule next_rule = p.rules[0];
    std::conditional_t<CLUSTER, ClusterPost, L2Post> post(s, p, warp);
    PhaseClock<PROFILE, COUNT_OF(PHASES)> clock;
    for (int step = 0; step < p.steps; step++) {
        // While the first layer works, make ready whatever does not depend on it.
        post.begin_step(is_owner, has_images);
        int label = next_label;
        float scale = -WEIGHT_SCALE * next_rule.rate * next_rule.per_image;
        float4 wanted;
        for (int j = 0; j < 4; j++)
            element(wanted, j) =
                column_of(j) < p.classes ? cpu::target(column_of(j), label, p.smoothing, p.classes) : 0;
        if (step + 1 < p.steps) {
            if (is_owner) next_label = p.labels[(step + 1) * rows + owned];
            next_rule = p.rules[step + 1];
        }

        for (int group = 0; group < groups; group++) { // forward: this block's share of the logits
            meet(SUMS_READY);
            clock.end(0);
            if (!has_images) continue;
            float4 z = s.sums[group % 2][0][warp][lane];
            for (int w = 1; w < FIRST_WARPS; w++) z = z + s.sums[group % 2][w][warp][lane];
            z = 1 / WEIGHT_SCALE * z + s.b1[lane];
            uint4 w2_forward = s.w2_forward[lane];
            float4 b2 = s.b2[lane];
            uint2 h = {pack(z.x < 0 ? 0 : z.x, z.y < 0 ? 0 : z.y), pack(z.z < 0 ? 0 : z.z, z.w < 0 ? 0 : z.w)};
            float4 low = {b2.x, b2.y}, high = {b2.z, b2.w}; // only the top 8 of the product's 16 rows are used
            mma(low, {h.x, 0, h.y, 0}, w2_forward.x, w2_forward.y);
            mma(high, {h.x, 0, h.y, 0}, w2_forward.z, w2_forward.w);
            post.send_share(32 * group + 8 * warp + g, {low.x, low.y, high.x, high.y}, step);
            clock.end(1);
            transpose(h.x, h.y);
            s.hidden[4 * group + warp][lane] = h;
        }
        meet(LOGITS_SENT);
        uint4 w2_backward = s.w2_backward[lane];

        if (is_owner) { // the logits' sum, the softmax, and its gradient
            float4 z = post.receive_shares(owned, step);
            clock.end(2);
            for (int bit = 4; bit < 32; bit *= 2)
                for (int j = 0; j < 4; j++) element(z, j) += __shfl_xor_sync(ALL_LANES, element(z, j), bit);
            float log_total;
            float4 dlogits = softmax_in_fours(z, &log_total) + -1 * wanted;
            post.send_answer(owned, label < 0 ? float4{} : dlogits, step);
            clock.end(3);
            float loss = log_total - warp_sum(wanted.x * z.x + wanted.y * z.y + wanted.z * z.z + wanted.w * z.w, 4);
            if (lane == 0 && label >= 0) p.losses[step * p.batch + owned] = loss;
        }

        if (has_images) { // backward: dhidden = w2^T dlogits^T, where the unit was on
            float4 d[CLUSTER ? 1 : MAX_GROUPS];
            post.receive_answers(d, step);
            clock.end(4);
#pragma unroll
            for (int group = 0; group < COUNT_OF(d); group++) {
                if (group >= groups) break;
                uint2 dlogits = {pack(d[group].x, d[group].y), pack(d[group].z, d[group].w)};
                uint2 h = s.hidden[4 * group + warp][lane];
                float4 dh = {};
                mma(dh, w2_backward, dlogits.x, dlogits.y);
                uint2 scaled = {pack(scale * dh.x, scale * dh.y), pack(scale * dh.z, scale * dh.w)};
                scaled = {scaled.x & relu_mask(h.x), scaled.y & relu_mask(h.y)}; // the ReLU's gradient
                s.dhidden[4 * group + warp][lane] = scaled;
                s.dlogits[4 * group + warp][lane] = dlogits;
            }
        }
        meet(GRADIENTS_READY);
        clock.end(5);
    }
    if (owned == 0 && lane == 0) clock.add_to(p.cycles);
}

template <bool CLUSTER, int TILES, bool PROFILE>
__global__ static void __launch_bounds__(32 * RESIDENT_WARPS, 1) resident_kernel(Resident p) {
    __shared__ Shared s;
    if (CLUSTER) {
        if (threadIdx.x < 2) mbarrier_init(&s.shares_ready[threadIdx.x], 1);
        if (threadIdx.x < HEAD_WARPS) mbarrier_init(&s.answers_ready[threadIdx.x], 1);
        if (threadIdx.x < IMAGE_STAGES) mbarrier_init(&s.images_ready[threadIdx.x], 1);
        sync_cluster(); // no block writes to another before that one is ready
    }
    int warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0); // tells the compiler that a warp does not split here
    if (warp < FIRST_WARPS) first_layer<CLUSTER, TILES>(s, p);
    else if (warp == FIRST_WARPS) keeper<CLUSTER, TILES>(s, p);
    else head<CLUSTER, TILES, PROFILE>(s, p, warp - FIRST_WARPS - 1);
    if (CLUSTER) sync_cluster(); // nor leaves while its copies to the others may be under way
}

// ---- Launching it ----
// Blocks that wait for each other must all be running. A cluster guarantees that, and so does a cooperative launch.

struct ResidentLaunch {
    void (*kernel)(Resident);
    cudaLaunchAttribute together;
    cudaLaunchConfig_t config;
};

template <bool PROFILE>
static void describe_launch(ResidentLaunch *l, Residency r, cudaStream_t stream) {
    bool one_tile = r.rows == 16;
    *l = {};
    l->config = {dim3(r.blocks), dim3(32 * RESIDENT_WARPS), 0, stream, &l->together, 1};
    if (r.cluster) {
        l->kernel = one_tile ? resident_kernel<true, 1, PROFILE> : resident_kernel<true, 2, PROFILE>;
        l->together.id = cudaLaunchAttributeClusterDimension;
        l->together.val.clusterDim = {CLUSTER_BLOCKS, 1, 1};
        l->config.dynamicSmemBytes = (size_t)IMAGE_STAGES * r.rows * RESIDENT_PIXELS * sizeof(__half);
    } else {
        l->kernel = one_tile ? resident_kernel<false, 1, PROFILE> : resident_kernel<false, 2, PROFILE>;
        l->together.id = cudaLaunchAttributeCooperative;
        l->together.val.cooperative = 1;
    }
}

// How many 16-block clusters this GPU runs at once. That size is optional, so ask.
static int count_clusters(Residency r, bool profile) {
    ResidentLaunch l;
    int clusters = 0;
    (profile ? describe_launch<true> : describe_launch<false>)(&l, r, 0);
    if (gpu.arch < 90 || gpu.arch >= 120) return 0;
    if (l.config.dynamicSmemBytes + sizeof(Shared) > (size_t)gpu.shared_bytes) return 0;
    if (cudaFuncSetAttribute(l.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)l.config.dynamicSmemBytes) ||
        cudaFuncSetAttribute(l.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) ||
        cudaOccupancyMaxActiveClusters(&clusters, l.kernel, &l.config))
        cudaGetLastError(); // a refusal is an answer
    return clusters;
}

static Residency plan_residency(const Shape *shape, const Options *options) {
    const Settings *settings = &options->settings;
    if (options->engine == LAYERS) return {"as asked"};
    if (options->kernels.count) return {"--kernel swaps ops, and resident has none"};
    if (kernels.precision != FP16) return {"resident works in fp16"};
    if (shape->layers != 2) return {"resident trains one hidden layer"};
    if (settings->optimizer != SGD || settings->weight_decay != 0)
        return {"resident does plain SGD, without weight decay"};
    if (shape->width[0] > RESIDENT_PIXELS || classes_of(shape) > 16)
        return {"resident takes up to 784 pixels and 16 classes"};
    if (shape->width[1] > MAX_BLOCKS * UNITS) return {"resident takes up to 1024 hidden units"};
    if (settings->batch > 32 * MAX_GROUPS) return {"resident takes batches of up to 128"};
    Residency r = {NULL, true, settings->batch <= 16 ? 16 : round_up(settings->batch, 32), CLUSTER_BLOCKS, 0};
    if (shape->width[1] <= CLUSTER_BLOCKS * UNITS && r.rows <= 32) r.at_once = count_clusters(r, options->profile);
    if (r.at_once) return r;
    r.cluster = false;
    r.blocks = max_int(ceil_div(shape->width[1], UNITS), r.rows / HEAD_WARPS); // every image needs an owner
    r.at_once = gpu_attribute(&gpu, cudaDevAttrCooperativeLaunch) ? gpu.multiprocessors / r.blocks : 0;
    if (!r.at_once)
        r.obstacle = "resident needs an SM for every 16 hidden units and every 4 images, and this GPU has too few";
    return r;
}

static void train_resident(Trainer *t, const Feed *feed, float *losses, int first_step, int steps) {
    const Shape *shape = &t->run->model.shape;
    const Settings *settings = &t->run->options.settings;
    float *params = t->state.params;
    Resident p;
    p.w1 = params + shape->weight[0], p.b1 = params + shape->bias[0];
    p.w2 = params + shape->weight[1], p.b2 = params + shape->bias[1];
    p.pixels = shape->width[0], p.hidden = shape->width[1], p.classes = shape->width[2];
    p.images = (const uint4 *)feed->x.at, p.labels = feed->labels, p.rules = feed->rules, p.losses = losses;
    p.first_step = first_step, p.steps = steps, p.batch = settings->batch, p.groups = ceil_div(t->rows, 32);
    p.smoothing = (float)settings->label_smoothing, p.mail = t->mail, p.cycles = t->cycles;
    ResidentLaunch l;
    (t->run->options.profile ? describe_launch<true> : describe_launch<false>)(&l, t->residency, t->stream);
    CUDA_CHECK(cudaLaunchKernelEx(&l.config, l.kernel, p));
}

// ---------------------------------------------------------------------------------------------------------------------
// Two engines, one call

// Trains `count` steps, all in one epoch, and waits for them. Returns the milliseconds that took.
static float train(Trainer *t, int first_step, int count) {
    nvtxRangePushA("train");
    float ms = time_on_gpu(t->stopwatch, t->stream, [&] {
        order_streams(t->stream, t->feeder, t->order);
        if (t->resident && !t->residency.cluster) // every letter in L2 must look like the previous step's
            CUDA_CHECK(cudaMemsetAsync(t->mail, (first_step + 1) % 2, t->rows * sizeof(Mailbox), t->stream));
        for (int done = 0; done < count; done += t->feed_steps) {
            Feed *feed = &t->feeds[done / t->feed_steps % 2];
            int steps = min_int(t->feed_steps, count - done);
            float *losses = t->losses + (size_t)done * t->run->options.settings.batch;
            CUDA_CHECK(cudaStreamWaitEvent(t->feeder, feed->used));
            fill_feed(t, feed, first_step + done, steps);
            order_streams(t->feeder, t->stream, t->order);
            if (t->resident) train_resident(t, feed, losses, first_step + done, steps);
            else train_layers(t, feed, losses, steps);
            CUDA_CHECK(cudaEventRecord(feed->used, t->stream));
        }
        CUDA_CHECK(cudaGetLastError());
    });
    nvtxRangePop();
    return ms;
}

// Scores images that have labels, and prints predictions for images that have none. It works in fp32, so that a model
// gives the same answers here as on the CPU.
static Score evaluate(Trainer *t, const Images *images, const uint8_t *host_labels) {
    Score score = {0, images->count, 0};
    if (!images->count) return score;
    nvtxRangePushA("evaluate");
    const Shape *shape = &t->run->model.shape;
    Network net = t->evaluation;
    int size = shape->width[0], classes = classes_of(shape), *labels = ALLOCATE(int, net.rows);
    float *probs = ALLOCATE(float, classes *(size_t)net.rows), loss;
    float *total = t->losses;
    net.losses = t->losses + 4, net.labels = t->indices; // the total and the losses each start on 16 bytes
    round_weights(t, &net);
    for (int first = 0; first < images->count; first += net.rows) {
        net.rows = min_int(net.rows, images->count - first);
        for (int i = 0; i < net.rows; i++) labels[i] = host_labels ? host_labels[first + i] : -1;
        CUDA_CHECK(cudaMemcpyAsync(t->indices, labels, net.rows * sizeof(int), cudaMemcpyHostToDevice, t->stream));
        gather_kernel<<<ceil_div(net.rows, 16), BLOCK, 0, t->stream>>>(
            net.x[0].operand, images->pixels + (size_t)first * size, NULL, net.rows, size, t->run->model.mean, false);
        if (is_fused()) forward_fused(t, &net, shape->layers);
        else forward(t, &net);
        Crossentropy p = describe_loss(t, &net);
        run(kernels.version[SOFTMAX], Softmax{net.probs, p.logits, net.rows, classes, t->stream});
        run(kernels.version[CROSSENTROPY], p);
        run(kernels.version[REDUCE], Reduce{total, net.losses, net.rows, 1, t->workspaces[0], t->stream});
        CUDA_CHECK(cudaGetLastError());
        copy_and_wait(&loss, total, 1, t->stream);
        copy_and_wait(probs, net.probs, (size_t)net.rows * classes, t->stream);
        score.loss_sum += loss;
        for (int i = 0; i < net.rows; i++) {
            int predicted = cpu::argmax(probs + (size_t)i * classes, classes);
            score.correct += predicted == labels[i];
            if (!host_labels) print_prediction(first + i, predicted, probs[i * classes + predicted]);
        }
    }
    free(labels);
    free(probs);
    nvtxRangePop();
    return score;
}

// ---------------------------------------------------------------------------------------------------------------------
// Setting up a run. Everything is allocated here, so that a step allocates nothing.

// Rows of 16-bit operands start on 16 bytes, as the tensor cores' loads need.
static Operand take_operand(Trainer *t, int rows, int cols, Precision precision) {
    int ld = round_up(cols, 8);
    return {take<char>(&t->arena, (size_t)rows * ld * operand_bytes(precision)), ld, precision};
}

static Matrix take_matrix(Trainer *t, float *values, int rows, int cols, Precision precision) {
    if (!values) values = take<float>(&t->arena, (size_t)rows * cols);
    return {values, precision >= FP16 ? take_operand(t, rows, cols, precision) : Operand{values, cols, precision}};
}

static Network take_network(Trainer *t, int rows, Precision precision, bool training) {
    const Shape *shape = &t->run->model.shape;
    Network net = {};
    net.rows = rows, net.precision = precision;
    if (!training) net.x[0].operand = take_operand(t, rows, shape->width[0], precision); // training reads a feed
    for (int l = 0; l < shape->layers; l++) {
        int K = shape->width[l], N = shape->width[l + 1];
        net.w[l] = take_matrix(t, t->state.params + shape->weight[l], N, K, precision).operand;
        net.bias[l] = take_matrix(t, t->state.params + shape->bias[l], 1, N, precision).operand;
        net.x[l + 1] = take_matrix(t, NULL, rows, N, precision);
        if (training || l + 1 == shape->layers) net.dx[l + 1] = take_matrix(t, NULL, rows, N, precision);
    }
    net.probs = take<float>(&t->arena, (size_t)rows * classes_of(shape));
    return net;
}

// A feed is long enough that starting one costs little, and short enough that the first, which nothing hides, is quick.
static void take_feeds(Trainer *t) {
    const Run *r = t->run;
    int size = r->model.shape.width[0], cols = t->resident ? RESIDENT_PIXELS : size;
    int augment = r->options.settings.augment;
    int most_steps = max_int(1, (augment ? 8192 : 32768) * 784 / max_int(cols, 784) / t->rows);
    if (!t->resident) most_steps = min_int(most_steps, 64); // a longer graph takes longer to build than it saves
    t->feed_steps = ceil_div(r->epoch_steps, ceil_div(r->epoch_steps, most_steps));
    size_t count = (size_t)t->feed_steps * t->rows;
    for (Feed &feed : t->feeds) {
        feed.x = take_operand(t, (int)count, cols, kernels.precision);
        feed.labels = take<int>(&t->arena, count);
        feed.rules = take<Rule>(&t->arena, t->feed_steps);
        feed.losses = take<float>(&t->arena, t->resident ? 0 : count);
    }
    t->indices = take<int>(&t->arena, max_int((int)count, t->evaluation.rows));
    t->affine = take<float>(&t->arena, augment ? 6 * count : 0);
    t->warped = take<float>(&t->arena, augment ? count * size : 0);
    if (augment != ELASTIC) return;
    float taps[cpu::ELASTIC_TAPS];
    cpu::elastic_taps(taps);
    t->noise = take<float>(&t->arena, 2 * count * size);
    t->field = take<float>(&t->arena, 2 * count * size);
    t->taps = take<float>(&t->arena, cpu::ELASTIC_TAPS);
    copy_and_wait(t->taps, taps, cpu::ELASTIC_TAPS, t->stream);
}

// Copies the parameters and the moments to the device, or back.
static void copy_state(Trainer *t, bool to_device) {
    const Model *model = &t->run->model;
    float *host[] = {model->params, model->moments[0], model->moments[1]};
    float *device[] = {t->state.params, t->state.moment1, t->state.moment2};
    for (int i = 0; i < 3 && host[i]; i++)
        copy_and_wait(to_device ? device[i] : host[i], to_device ? host[i] : device[i], model->shape.size, t->stream);
    if (to_device && !t->resident) round_weights(t, &t->training);
}

// Says which engine will run, and how or why. An engine that was asked for and does not fit is an error.
static Residency choose_engine(Run *r) {
    Residency plan = plan_residency(&r->model.shape, &r->options);
    if (plan.obstacle && r->options.engine == RESIDENT) fail("%s; drop --engine resident", plan.obstacle);
    snprintf(r->device, sizeof r->device, "%.255s", gpu.name);
    r->engine = plan.obstacle ? "layers" : "resident";
    r->precision = PRECISION_NAMES[kernels.precision];
    if (plan.obstacle) append(r->note, sizeof r->note, "%s", plan.obstacle);
    else
        append(r->note, sizeof r->note, "%d blocks that exchange logits %s", plan.blocks,
               plan.cluster ? "in a cluster" : "through L2");
    for (int op = 0; op < OPS; op++)
        if (kernels.swapped[op])
            append(r->note, sizeof r->note, "; %s=%s%s", OP_NAMES[op], kernels.version[op]->name,
                   kernels.version[op]->flags & FORWARD_ONLY ? " (forward only)" : "");
    return plan;
}

static void start_run(Trainer *t, Run *r) {
    const Shape *shape = &r->model.shape;
    const Settings *settings = &r->options.settings;
    t->run = r;
    t->arena.used = 0;
    t->residency = choose_engine(r);
    t->resident = !t->residency.obstacle;
    t->rows = t->resident ? t->residency.rows : round_up(settings->batch, 4); // so that each batch starts on 16 bytes
    t->large = false;
    for (int l = 0; l < shape->layers && !t->resident && !kernels.swapped[MATMUL]; l++)
        t->large |= is_large(settings->batch, shape->width[l], shape->width[l + 1]);

    t->state.params = take<float>(&t->arena, shape->size);
    t->state.moment1 = moment_count(settings) > 0 ? take<float>(&t->arena, shape->size) : NULL;
    t->state.moment2 = moment_count(settings) > 1 ? take<float>(&t->arena, shape->size) : NULL;
    t->gradients = take<float>(&t->arena, t->resident ? 0 : shape->size);
    for (void *&workspace : t->workspaces)
        workspace = take<char>(&t->arena, t->large || r->options.kernels.count ? WORKSPACE_BYTES : 0);
    t->mail = take<Mailbox>(&t->arena, t->resident ? t->rows : 0);
    t->cycles = take<long long>(&t->arena, COUNT_OF(PHASES));
    Precision exact = kernels.version[MATMUL]->flags & TAKES_FP32 ? FP32 : kernels.precision;
    t->evaluation = take_network(t, min_int(8192, (1 << 22) / widest(shape)), exact, false);
    if (!t->resident) t->training = take_network(t, settings->batch, kernels.precision, true);
    t->losses = take<float>(&t->arena, max_int(r->epoch_steps * settings->batch, t->evaluation.rows + 4));
    take_feeds(t);

    cpu::start_model(r);
    if (r->total_steps) train(t, 0, 1); // a rehearsal loads the kernels and cuBLAS, which a graph's capture cannot
    // No op writes the gaps between the gradient's tensors, and the optimizer reads them.
    if (!t->resident) CUDA_CHECK(cudaMemsetAsync(t->gradients, 0, shape->size * sizeof(float), t->stream));
    for (Feed &feed : t->feeds) {
        if (feed.graph) CUDA_CHECK(cudaGraphExecDestroy(feed.graph));
        bool replayed = !t->resident && !r->options.check && r->last_step - r->progress.step >= t->feed_steps;
        feed.graph = replayed ? capture_graph(t->stream, [&] { enqueue_steps(t, &feed, t->feed_steps); }) : NULL;
    }
    copy_state(t, true);
}

// ---------------------------------------------------------------------------------------------------------------------
// Training

static void train_and_evaluate(Trainer *t) {
    Run *r = t->run;
    const uint8_t *test_labels = r->inputs->data.test.labels;
    int batch = r->options.settings.batch;
    float *losses = ALLOCATE(float, batch *(size_t)r->epoch_steps);
    bool scored = false;
    begin_report(r);
    start_clock_and_signals(r);
    while (!is_finished(r)) {
        int step = r->progress.step, count = min_int(r->epoch_steps - step % r->epoch_steps, r->last_step - step);
        count = min_int(count, 64 * t->feed_steps); // come up now and then, for Ctrl-C and the progress bar
        float ms = train(t, step, count);
        copy_and_wait(losses, t->losses, (size_t)count * batch, t->stream);
        advance(r, count, losses, ms);
        scored = epoch_line_is_due(r);
        if (scored) {
            r->score = evaluate(t, &test_images, test_labels);
            report_epoch(r);
        }
        if (checkpoint_is_due(r)) {
            copy_state(t, false);
            write_checkpoint(r);
        }
        draw_progress_bar(r);
    }
    if (!scored && !was_interrupted(r)) r->score = evaluate(t, &test_images, test_labels);
    copy_state(t, false);
    write_results(r);
    if (!r->diverged) evaluate(t, &unlabelled_images, NULL);
    free(losses);
}

// ---------------------------------------------------------------------------------------------------------------------
// --check: the loss and every gradient, against train_mlp_cpu.c

// Rounding errors of 2^-24, 2^-11 (both tf32 and fp16) and 2^-8 in the operands, with room for several layers.
static const double TOLERANCES[PRECISIONS] = {1e-4, 3e-3, 3e-3, 2.4e-2};

// A sum within rounding of 0 can fall on either side of the ReLU's kink, and then the gradients differ by far more than
// rounding. So move each unit's bias until none of the batch's sums is that close.
static void keep_clear_of_kinks(Model *model, cpu::Batch *batch, double tolerance) {
    const Shape *shape = &model->shape;
    for (int l = 0; l + 1 < shape->layers; l++) {
        int B = batch->count, N = shape->width[l + 1];
        float *z = batch->x[l + 1], *bias = model->params + shape->bias[l];
        double squares = 0;
        cpu::matmul_forward(z, batch->x[l], model->params + shape->weight[l], B, shape->width[l], N);
        for (int i = 0; i < B * N; i++) squares += z[i] * z[i];
        float margin = (float)(2 * tolerance * fmax(1e-3, sqrt(squares / B / N)));
        for (int n = 0; n < N; n++) {
            float nudge = n % 2 ? -margin : margin;
            bias[n] += nudge;
            for (int i = 0; i < B; i++)
                if (fabsf(z[i * N + n] + bias[n]) < margin) bias[n] += nudge, i = -1; // and look at them all again
        }
        cpu::add_bias(z, bias, B, N);
        cpu::relu_forward(z, z, B * N);
    }
}

// The engines store no gradients. But plain SGD at a rate of one per image moves a parameter by exactly its gradient.
static void check_step(Trainer *t, Checks *checks, int step) {
    Run *r = t->run;
    Model *model = &r->model;
    Settings asked = r->options.settings, *settings = &r->options.settings;
    double tolerance = TOLERANCES[kernels.precision], loss = 0, expected_loss = 0;
    cpu::Batch batch = cpu::allocate_batch(&model->shape, settings->batch);
    cpu::load_training_batch(&batch, r, step);
    keep_clear_of_kinks(model, &batch, tolerance);
    cpu::forward(&batch, model, (float)settings->label_smoothing);
    cpu::backward(&batch, model);
    for (int i = 0; i < batch.count; i++) expected_loss += batch.losses[i];

    Model before = copy_parameters(model);
    settings->optimizer = SGD, settings->schedule = CONSTANT, settings->lr = settings->batch;
    settings->weight_decay = settings->warmup = 0;
    copy_state(t, true);
    train(t, step, 1);
    copy_state(t, false);
    *settings = asked;
    copy_and_wait(batch.losses, t->losses, batch.count, t->stream);
    for (int i = 0; i < batch.count; i++) loss += batch.losses[i];

    say(&r->options, "\na batch of %d, against the CPU:\n", batch.count);
    report_check(checks, "loss", fabs(loss / expected_loss - 1), tolerance);
    for (int index = 0; index < tensor_count(&model->shape); index++) {
        Tensor tensor = tensor_at(&model->shape, index);
        double missed = 0, expected = 0;
        for (int i = tensor.offset; i < tensor.offset + tensor.rows * tensor.cols; i++) {
            missed += pow((double)before.params[i] - model->params[i] - batch.gradients[i], 2);
            expected += pow(batch.gradients[i], 2);
        }
        report_check(checks, tensor.name, sqrt(missed / expected), tolerance); // all zeros prove nothing: 0 / 0 fails
    }
    memcpy(model->params, before.params, model->shape.size * sizeof(float));
    free_model(&before);
    cpu::free_batch(&batch);
}

static void check(Trainer *t) {
    Run *r = t->run;
    Checks checks = {&r->options, 0, 0, 0};
    print_banner(r);
    check_step(t, &checks, 0);
    if (r->epoch_steps > 1 && train_images.count % r->options.settings.batch)
        check_step(t, &checks, r->epoch_steps - 1);
    report_checks(&checks, r);
}

// ---------------------------------------------------------------------------------------------------------------------
// --profile: where a step's time goes

static void profile(Trainer *t) {
    Run *r = t->run;
    print_banner(r);
    train(t, 0, r->epoch_steps); // lets the clocks settle
    CUDA_CHECK(cudaMemsetAsync(t->cycles, 0, COUNT_OF(PHASES) * sizeof(long long), t->stream));
    double step_us = 1e3 * train(t, 0, r->epoch_steps) / r->epoch_steps;
    if (t->resident) {
        print_phases(PHASES, t->cycles, r->epoch_steps, t->stream);
    } else {
        time_each_op(t->stopwatch, t->stream, [&](OpFilter *filter) {
            Trainer filtered = *t; // begin_op() changes its streams
            filtered.filter = filter;
            enqueue_steps(&filtered, &t->feeds[0], 1);
        });
    }
    printf("\na whole step, over one epoch: %.2f us\n", step_us);
}

static void print_device_info(Options options) {
    describe_gpu(&gpu);
    printf("\nengines\nlayers: any network\n");
    const int workloads[][2] = {{256, 32}, {256, 128}, {1024, 128}};
    for (const int *workload : workloads) {
        Widths hidden = {1, {workload[0]}};
        Shape shape = make_shape(784, &hidden, 10);
        options.settings.batch = workload[1];
        Residency r = plan_residency(&shape, &options);
        printf("resident, 784-%d-10 at batch %d: ", workload[0], workload[1]);
        if (r.obstacle) printf("no: %s\n", r.obstacle);
        else printf("%d blocks %s, %d runs at once\n", r.blocks, r.cluster ? "in a cluster" : "through L2", r.at_once);
    }
    printf("\nkernel versions\n");
    list_kernels(&gpu);
}

// ---------------------------------------------------------------------------------------------------------------------

static Inputs inputs;
static Sweep sweep;
static int next_run;

static Trainer *create_trainer() {
    Trainer *t = ALLOCATE(Trainer, 1);
    t->stream = create_stream(true), t->side = create_stream(false), t->feeder = create_stream(false);
    t->order = create_event(false);
    t->stopwatch = {create_event(true), create_event(true)};
    for (Feed &feed : t->feeds) feed.used = create_event(false);
    return t;
}

// Takes runs until there are none left. A sweep has several of these threads, each with a trainer of its own.
static void *work(void *) {
    CUDA_CHECK(cudaSetDevice(gpu.index));
    Trainer *t = create_trainer();
    for (int i; (i = __atomic_fetch_add(&next_run, sweep.ranks, __ATOMIC_RELAXED)) < sweep.runs;) {
        Run r = plan_sweep_run(&sweep, &inputs, i);
        start_run(t, &r);
        if (r.options.check) {
            check(t);
        } else if (r.options.profile) {
            profile(t);
        } else {
            train_and_evaluate(t);
            report_run(&sweep, i, &r);
        }
        free_model(&r.model);
    }
    free(t); // what it holds on the GPU goes with the process
    return NULL;
}

static Images upload(Images images) {
    if (images.labels) images.labels = gpu_clone(images.labels, images.count);
    if (images.pixels) images.pixels = gpu_clone(images.pixels, (size_t)images.count * image_size(&images));
    return images;
}

int main(int argc, char **argv) {
    double started_ms = clock_ms();
    Options options = parse_options(argc, argv, true);
    if (options.list_kernels) return list_kernels(NULL), 0;
    kernels = choose_kernels(&options);
    sweep = plan_sweep(&options);
    if (sweep.axis_count) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0); // or different runs' streams share queues

    // Creating the context takes thirty times as long as the default training, so the files are read meanwhile.
    pthread_t threads[16];
    gpu.index = sweep.local_rank;
    if (pthread_create(&threads[0], NULL, create_context, &gpu)) fail("cannot start a thread; raise `ulimit -u`");
    if (!options.device_info) open_inputs(&inputs, &options, started_ms);
    for (int i = 0; i < sweep.runs && !options.device_info; i++) plan_sweep_run(&sweep, &inputs, i);
    pthread_join(threads[0], NULL);
    open_gpu(&gpu);
    if (options.device_info) return print_device_info(options), 0;
    check_kernels_run(&kernels, &gpu);

    int jobs = min_int(ceil_div(sweep.runs, sweep.ranks), options.jobs == UNSET ? 8 : options.jobs);
    for (int i = 0; i < sweep.runs; i++) {
        Run r = plan_sweep_run(&sweep, &inputs, i);
        Residency plan = choose_engine(&r);
        jobs = min_int(jobs, plan.obstacle ? 1 : plan.at_once); // `layers` fills the GPU by itself
    }
    train_images = upload(inputs.data.train);
    test_images = upload(inputs.data.test);
    unlabelled_images = upload(inputs.unlabelled);

    next_run = sweep.rank;
    int helpers = 0;
    while (helpers + 1 < jobs && !pthread_create(&threads[helpers], NULL, work, NULL)) helpers++;
    work(NULL);
    for (int i = 0; i < helpers; i++) pthread_join(threads[i], NULL);
    finish_sweep(&sweep, &inputs);
    return 0;
}

#endif
