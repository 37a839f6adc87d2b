// Trains a multilayer perceptron on MNIST, in plain C. Read this file first: it holds every formula, and it is the
// reference that train_mlp.cu and the kernels in dev/ are checked against.
//
//   cc -O3 -march=native -fopenmp train_mlp_cpu.c -o train_mlp_cpu -lm && ./train_mlp_cpu
//
// The network is  x -> Linear -> ReLU -> ... -> Linear -> logits,  and the loss is cross-entropy on softmax(logits).
// Matrices are row-major, with their shapes in comments: B images in a batch, K inputs and N outputs of a layer.
// Outputs come first and sizes last, and an output is overwritten. dx is the gradient of the loss with respect to x.

#include "mlpc/sweep.h"   // flags, files and printing; no mathematics
#include "mlpc/threads.h" // how many threads to use

#ifdef __AVX512F__ // floats in a vector register
#define LANES 16
#else
#define LANES 8
#endif

// Shares the next loop among threads when `work`, in multiply-adds, repays waking them. Each output is still summed by
// one thread in one order, so the result does not depend on how many there are.
#define THREADS_FOR(work) ((work) > 100000 ? omp_get_max_threads() : 1)
#define PRAGMA(text) _Pragma(#text)
#ifdef _OPENMP
#define PARALLEL_FOR(work) PRAGMA(omp parallel for schedule(static) num_threads(THREADS_FOR(work)))
#define VECTORISE PRAGMA(omp simd simdlen(LANES))
#else
#define PARALLEL_FOR(work)
#define VECTORISE
#endif

#ifdef __CUDACC__ // nvcc does not know this pragma
#define UNROLL
#else
#define UNROLL PRAGMA(GCC unroll 32)
#endif

// ---------------------------------------------------------------------------------------------------------------------
// The small ops

// x (rows,cols) += bias (cols)
static inline void add_bias(float *x, const float *bias, int rows, int cols) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++) x[i * cols + j] += bias[j];
}

// Not fmaxf(in, 0), which would turn NaN into 0 and hide a diverged run.
static inline void relu_forward(float *out, const float *in, int count) {
    for (int i = 0; i < count; i++) out[i] = in[i] < 0 ? 0 : in[i];
}

// The gradient passes only where the unit was on.
static inline void relu_backward(float *out, const float *in, const float *activations, int count) {
    for (int i = 0; i < count; i++) {
        float gradient = in[i];
        out[i] = activations[i] > 0 ? gradient : 0;
    }
}

HOST_DEVICE static inline int argmax(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

// probs (rows,cols) = exp(logits) / sum(exp(logits)), row by row.
static inline void softmax(float *probs, const float *logits, int rows, int cols) {
    for (int i = 0; i < rows; i++, probs += cols, logits += cols) {
        // expf overflows just above 88, so shift by the row's maximum. The shift cancels in the ratio.
        float top = logits[argmax(logits, cols)], sum = 0;
        for (int j = 0; j < cols; j++) sum += probs[j] = expf(logits[j] - top);
        for (int j = 0; j < cols; j++) probs[j] /= sum;
    }
}

// The probability that the network should give class j. Smoothing stops it from pushing the logits apart for ever.
HOST_DEVICE static inline float target(int j, int label, float smoothing, int classes) {
    return (j == label ? 1 - smoothing : 0) + smoothing / (float)classes;
}

// losses (rows) = -sum(target * log(probs)), and its gradient through the softmax: dlogits (rows,cols) = probs -
// target. A row whose label is -1 is padding, and gets zeros.
static inline void crossentropy(float *losses, float *dlogits, const float *logits, const float *probs,
                                const int *labels, float smoothing, int rows, int cols) {
    for (int i = 0; i < rows; i++, dlogits += cols, logits += cols, probs += cols) {
        // A small probability rounds to 0 and has no logarithm, but the largest never does, and the others follow from
        // it.
        int best = argmax(logits, cols);
        float log_best = logf(probs[best]), loss = 0;
        for (int j = 0; j < cols; j++) {
            float wanted = target(j, labels[i], smoothing, cols);
            loss -= wanted * (logits[j] - logits[best] + log_best);
            dlogits[j] = labels[i] < 0 ? 0 : probs[j] - wanted;
        }
        losses[i] = labels[i] < 0 ? 0 : loss;
    }
}

// sums (cols) = in (rows,cols) summed over its rows.
static inline void reduce(float *sums, const float *in, int rows, int cols) {
    memset(sums, 0, (size_t)cols * sizeof(float));
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < cols; j++) sums[j] += in[(size_t)i * cols + j];
}

static inline void update(float *params, const float *direction, float rate, int count) {
    for (int i = 0; i < count; i++) params[i] -= rate * direction[i];
}

// ---------------------------------------------------------------------------------------------------------------------
// The optimizers, as PyTorch defines them

// Steady SGD needs a rate below about 1 / curvature. The curvature grows with the squared norm of an input (75 on
// MNIST), and a small batch adds noise; momentum's steps add up to ten times the rate.
static inline double default_learning_rate(const Settings *settings, const Data *data) {
    if (settings->optimizer == ADAMW) return 0.003;
    double rate = 0.8 * fmin(1, settings->batch / 32.0) * (data->squared_norm > 75 ? 75 / data->squared_norm : 1);
    double digits = pow(10, 2 - floor(log10(rate))); // three of them, so that the banner's figure is the whole value
    return round(rate * digits) / (settings->optimizer == MOMENTUM ? 10 * digits : digits);
}

// What one step's update needs besides the gradient.
typedef struct {
    float rate, weight_decay;
    float per_image;        // 1 / batch size: the one place where a batch's sum becomes a mean
    float unbias1, unbias2; // AdamW's moments start at 0, and these scale them up while that still shows
    int optimizer;
} Rule;

HOST_DEVICE static inline Rule rule_for_step(const Settings *settings, int step, int total_steps) {
    double scale = 1, done = (double)(step - settings->warmup) / max_int(1, total_steps - settings->warmup);
    if (step < settings->warmup) scale = (step + 1.0) / settings->warmup;
    else if (settings->schedule == LINEAR) scale = 1 - done;
    else if (settings->schedule == COSINE) scale = 0.5 + 0.5 * cos(3.14159265358979323846 * done);
    Rule rule = {(float)(settings->lr * scale),
                 (float)settings->weight_decay,
                 1.0f / (float)settings->batch,
                 1,
                 1,
                 settings->optimizer};
    if (settings->optimizer == ADAMW) {
        rule.unbias1 = (float)(1 / (1 - pow(0.9, step + 1.0)));
        rule.unbias2 = (float)(1 / (1 - pow(0.999, step + 1.0)));
    }
    return rule;
}

// A dead unit's moments decay for ever, and would become subnormal numbers, on which many CPUs are very slow.
HOST_DEVICE static inline float flush_tiny(float x) { return fabsf(x) < 1e-30f ? 0 : x; }

// The direction in which parameter i moves down, given its gradient summed over the batch. Updates its moments.
HOST_DEVICE static inline float direction(Rule rule, float gradient_sum, float param, float *moment1, float *moment2,
                                          int i) {
    float gradient = gradient_sum * rule.per_image, decay = rule.weight_decay * param;
    if (rule.optimizer == SGD) return gradient + decay;
    if (rule.optimizer == MOMENTUM) return moment1[i] = flush_tiny(0.9f * moment1[i] + gradient + decay);
    float mean = moment1[i] = flush_tiny(0.9f * moment1[i] + 0.1f * gradient);
    float square = moment2[i] = flush_tiny(0.999f * moment2[i] + 0.001f * gradient * gradient);
    return mean * rule.unbias1 / (sqrtf(square * rule.unbias2) + 1e-8f) + decay;
}

// Takes a step with parameters begin to end - 1.
static inline void optimize_range(Model *model, const float *gradients, Rule rule, int begin, int end) {
    enum { PIECE = 512 }; // small enough to stay in the first-level cache between the two loops
    float directions[PIECE], *params = model->params, *moment1 = model->moments[0], *moment2 = model->moments[1];
    for (int first = begin; first < end; first += PIECE) {
        int count = min_int(PIECE, end - first);
        for (int i = 0; i < count; i++)
            directions[i] = direction(rule, gradients[first + i], params[first + i], moment1, moment2, first + i);
        update(params + first, directions, rule.rate, count);
    }
}

// A thread takes its share of each layer's units, as it does in the matmuls.
static inline void optimize(Model *model, const float *gradients, Rule rule) {
    const Shape *shape = &model->shape;
    int shares = THREADS_FOR(shape->size);
    PARALLEL_FOR(shape->size)
    for (int share = 0; share < shares; share++)
        for (int l = 0; l < shape->layers; l++) {
            int K = shape->width[l], N = shape->width[l + 1], from = N * share / shares, to = N * (share + 1) / shares;
            optimize_range(model, gradients, rule, shape->weight[l] + from * K, shape->weight[l] + to * K);
            optimize_range(model, gradients, rule, shape->bias[l] + from, shape->bias[l] + to);
        }
}

// ---------------------------------------------------------------------------------------------------------------------
// Augmentation: a slightly different image each epoch, after Simard, Steinkraus and Platt (2003)

enum { ELASTIC_RADIUS = 16, ELASTIC_TAPS = 2 * ELASTIC_RADIUS + 1 };

// Strong distortions teach the most, but real images are not like them. So --fade eases them off, late in the run.
HOST_DEVICE static inline float distortion_in_epoch(const Settings *settings, int epoch) {
    double done = (double)epoch / max_int(1, settings->epochs);
    return (float)(settings->distortion * (1 - settings->fade * done * done * done));
}

// t (6) maps a pixel to where it is read from: a turn and a stretch about the centre, then a shift.
HOST_DEVICE static inline void draw_affine(float *t, const Settings *settings, int epoch, int image, int height,
                                           int width) {
    uint64_t key = random_key(settings->seed, RANDOM_AFFINE, epoch), at = 5 * (uint64_t)image;
    float strength = distortion_in_epoch(settings, epoch) * (settings->augment == ELASTIC ? 2.0f : 1.0f);
    float angle = strength * 0.13f * random_uniform(key, at); // 7.5 degrees
    float scale_x = 1 + strength * 0.075f * random_uniform(key, at + 1);
    float scale_y = 1 + strength * 0.075f * random_uniform(key, at + 2);
    float centre_x = 0.5f * (float)(width - 1), centre_y = 0.5f * (float)(height - 1);
    t[0] = scale_x * cosf(angle);
    t[1] = -scale_x * sinf(angle);
    t[2] = centre_x - t[0] * centre_x - t[1] * centre_y + strength * 0.7f * random_uniform(key, at + 3);
    t[3] = scale_y * sinf(angle);
    t[4] = scale_y * cosf(angle);
    t[5] = centre_y - t[3] * centre_x - t[4] * centre_y + strength * 0.7f * random_uniform(key, at + 4);
}

// Element i of an image's (2,height,width) field of `size` displacements, before blurring. 36 pixels of white noise
// blur down to about one pixel of smooth wobble, like a shaking hand.
HOST_DEVICE static inline float draw_displacement(float distortion, uint64_t key, int image, int i, int size) {
    return 36 * distortion * random_uniform(key, (uint64_t)image * size + i);
}

// A Gaussian of 5.5 pixels, cut off at three times that.
static inline void elastic_taps(float taps[ELASTIC_TAPS]) {
    float sum = 0;
    for (int d = -ELASTIC_RADIUS; d <= ELASTIC_RADIUS; d++)
        sum += taps[d + ELASTIC_RADIUS] = expf((float)(-d * d) / (2 * 5.5f * 5.5f));
    for (int i = 0; i < ELASTIC_TAPS; i++) taps[i] /= sum;
}

// Convolves each (height,width) plane with taps (2 * radius + 1) down the columns, then along the rows. That equals one
// 2D convolution with taps[i] * taps[j], for a fraction of the work. Beyond its edges a plane is 0.
static inline void blur(float *out, const float *in, const float *taps, int planes, int height, int width, int radius) {
    PARALLEL_FOR(4.0 * planes * height * width * radius)
    for (int row = 0; row < planes * height; row++) {
        float between[MAX_PIXELS], *result = out + (size_t)row * width;
        int y = row % height;
        for (int x = 0; x < width; x++) between[x] = result[x] = 0;
        for (int d = max_int(-radius, -y); d <= min_int(radius, height - 1 - y); d++)
            for (int x = 0; x < width; x++) between[x] += taps[d + radius] * in[(size_t)(row + d) * width + x];
        for (int from = 0; from < width; from++)
            for (int x = max_int(0, from - radius); x <= min_int(width - 1, from + radius); x++)
                result[x] += taps[from - x + radius] * between[from];
    }
}

HOST_DEVICE static inline float pixel_or_zero(const uint8_t *image, int x, int y, int height, int width) {
    return x >= 0 && x < width && y >= 0 && y < height ? (float)image[y * width + x] : 0;
}

// The grey level at a point between pixels: a blend of the four around it.
HOST_DEVICE static inline float sample(const uint8_t *image, float x, float y, int height, int width) {
    int left = (int)floorf(x), top = (int)floorf(y);
    float across = x - (float)left, down = y - (float)top;
    float upper = (1 - across) * pixel_or_zero(image, left, top, height, width) +
                  across * pixel_or_zero(image, left + 1, top, height, width);
    float lower = (1 - across) * pixel_or_zero(image, left, top + 1, height, width) +
                  across * pixel_or_zero(image, left + 1, top + 1, height, width);
    return (1 - down) * upper + down * lower;
}

// Blending softens a stroke's edges, and the images that are scored have hard ones. So push away from mid-grey.
HOST_DEVICE static inline float sharpen(float grey, float amount) {
    return amount == 0 ? grey : fminf(255, fmaxf(0, grey + amount * (grey - 127.5f)));
}

// out (count,height,width) = images[indices], read through affine (count,6) plus field (count,2,height,width) or NULL.
static inline void warp(float *out, const uint8_t *images, const int *indices, const float *affine, const float *field,
                        int count, int height, int width) {
    size_t size = (size_t)height * width;
    PARALLEL_FOR(20.0 * count * height * width)
    for (int i = 0; i < count; i++)
        for (int y = 0, at = 0; y < height; y++)
            for (int x = 0; x < width; x++, at++) {
                const float *t = affine + (size_t)i * 6;
                float from_x = t[0] * (float)x + t[1] * (float)y + t[2] + (field ? field[size * 2 * i + at] : 0);
                float from_y = t[3] * (float)x + t[4] * (float)y + t[5] + (field ? field[size * (2 * i + 1) + at] : 0);
                out[i * size + at] = sample(images + indices[i] * size, from_x, from_y, height, width);
            }
}

// ---------------------------------------------------------------------------------------------------------------------
// Matrix multiplication: nearly all of the time goes here. A layer has three products:
//
//   matmul_forward          y[b][n]  = the sum over k of x[b][k] * w[n][k]
//   matmul_input_gradient   dx[b][k] = the sum over n of dy[b][n] * w[n][k]
//   matmul_weight_gradient  dw[n][k] = the sum over b of dy[b][n] * x[b][k]
//
// The rest of this section only makes those sums fast, and a first reading can skip it.

// The textbook loop loads two numbers for each multiply-add. Going forward, a tile of sums in vector registers does
// better: at 6x16, it loads 6 + 16 numbers for 96 multiply-adds. AVX-512 has registers for 8x32.
enum { TILE_UNITS = LANES == 16 ? 8 : 6, TILE_IMAGES = 2 * LANES, PANEL_DEPTH = 1024 };
typedef float Tile[TILE_UNITS][TILE_IMAGES];
typedef float Panel[PANEL_DEPTH][TILE_IMAGES]; // part of x, transposed, so that one load serves many images

// panel = the first `depth` columns of x (images,K). Past the last image, repeat it: only loops of fixed length stay in
// registers.
static inline void fill_panel(Panel panel, const float *x, int images, int depth, int K) {
    const float *rows[TILE_IMAGES];
    for (int j = 0; j < TILE_IMAGES; j++) rows[j] = x + (size_t)min_int(j, images - 1) * K;
    // Vectorised along k, this loads whole vectors and transposes them in registers.
    VECTORISE
    for (int k = 0; k < depth; k++) {
        UNROLL
        for (int j = 0; j < TILE_IMAGES; j++) panel[k][j] = rows[j][k];
    }
}

// tile += the first `depth` columns of w (units,K) * panel
__attribute__((noinline)) static void multiply_tile(Tile tile, const float *w, Panel panel, int units, int depth,
                                                    int K) {
    const float *rows[TILE_UNITS];
    for (int i = 0; i < TILE_UNITS; i++) rows[i] = w + (size_t)min_int(i, units - 1) * K;
    Tile sums;
    memcpy(sums, tile, sizeof sums);
    for (int k = 0; k < depth; k++) {
        __asm__(""); // no instruction, but it makes the compiler vectorise along j; along k is twenty times slower
        UNROLL
        for (int i = 0; i < TILE_UNITS; i++) {
            VECTORISE
            for (int j = 0; j < TILE_IMAGES; j++) sums[i][j] += rows[i][k] * panel[k][j];
        }
    }
    memcpy(tile, sums, sizeof sums);
}

// The first `units` columns of y (B,N) = x (B,K) * w (units,K)^T
static inline void forward_units(float *y, const float *x, const float *w, int units, int B, int K, int N) {
    Panel panel __attribute__((aligned(CACHE_LINE)));
    for (int b = 0; b < B; b += TILE_IMAGES)
        for (int k = 0; k < K; k += PANEL_DEPTH) {
            int images = min_int(TILE_IMAGES, B - b), depth = min_int(PANEL_DEPTH, K - k);
            fill_panel(panel, x + (size_t)b * K + k, images, depth, K);
            for (int n = 0; n < units; n += TILE_UNITS) {
                int rows = min_int(TILE_UNITS, units - n);
                float *corner = y + (size_t)b * N + n;
                Tile tile = {{0}};
                for (int j = 0; j < images && k > 0; j++) // go on from the last panel's sums
                    for (int i = 0; i < rows; i++) tile[i][j] = corner[j * N + i];
                multiply_tile(tile, w + (size_t)n * K + k, panel, rows, depth, K);
                for (int j = 0; j < images; j++)
                    for (int i = 0; i < rows; i++) corner[j * N + i] = tile[i][j];
            }
        }
}

// y (B,N) = x (B,K) * w (N,K)^T. A thread takes the same share of the units as in the weight gradient and the update,
// so its weights stay in its own cache.
static inline void matmul_forward(float *y, const float *x, const float *w, int B, int K, int N) {
    int shares = min_int(THREADS_FOR(1.0 * B * K * N), ceil_div(N, TILE_UNITS)), share = ceil_div(N, shares);
    if (shares == 1) { // even a team of one thread takes a microsecond to start
        forward_units(y, x, w, N, B, K, N);
        return;
    }
    PARALLEL_FOR(1.0 * B * K * N)
    for (int n = 0; n < N; n += share) forward_units(y + n, x, w + (size_t)n * K, min_int(share, N - n), B, K, N);
}

// Going backward, a row of the result is a sum of rows of x or w, each scaled by an element of dy. ReLU stops the
// gradient of a unit that is off, so four scales in five are 0 in the default run. Skipping those rows beats a tile.
enum { ROWS_AT_ONCE = 4, ROWS_IN_CACHE = 32 };

// out (N) = the sum over k of scale[k * step] * b[k], for b (count,N). Unless `fresh`, it is added to out.
static inline void add_rows(float *out, bool fresh, const float *scale, size_t step, const float *b, int count, int N) {
    float scales[ROWS_IN_CACHE + ROWS_AT_ONCE];
    const float *rows[ROWS_IN_CACHE + ROWS_AT_ONCE];
    int kept = 0;
    for (int k = 0; k < count; k++) { // no `if`: the processor could not predict it
        scales[kept] = scale[k * step];
        rows[kept] = b + (size_t)k * N;
        kept += scales[kept] != 0;
    }
    for (int r = kept; r < kept + ROWS_AT_ONCE; r++) scales[r] = 0, rows[r] = b; // fill up the last group
    for (int r = 0; r < kept || fresh; r += ROWS_AT_ONCE, fresh = false) {
        VECTORISE
        for (int n = 0; n < N; n++) {
            float sum = fresh ? 0 : out[n];
            for (int i = 0; i < ROWS_AT_ONCE; i++) sum += scales[r + i] * rows[r + i][n];
            out[n] = sum;
        }
    }
}

// c (M,N) = a (M,K) * b (K,N), where element (m,k) of a is a[m * m_step + k * k_step].
static inline void matmul_sparse(float *c, const float *a, size_t m_step, size_t k_step, const float *b, int M, int N,
                                 int K) {
    for (int k = 0; k < K; k += ROWS_IN_CACHE) {
        int count = min_int(ROWS_IN_CACHE, K - k);
        const float *scales = a + k * k_step, *rows = b + (size_t)k * N;
        if (THREADS_FOR(1.0 * M * N * count) == 1) { // start no team, as in matmul_forward
            for (int m = 0; m < M; m++) add_rows(c + (size_t)m * N, !k, scales + m * m_step, k_step, rows, count, N);
        } else {
            PARALLEL_FOR(1.0 * M * N * count)
            for (int m = 0; m < M; m++) add_rows(c + (size_t)m * N, !k, scales + m * m_step, k_step, rows, count, N);
        }
    }
}

// dx (B,K) = dy (B,N) * w (N,K)
static inline void matmul_input_gradient(float *dx, const float *dy, const float *w, int B, int K, int N) {
    matmul_sparse(dx, dy, N, 1, w, B, K, N);
}

// dw (N,K) = dy (B,N)^T * x (B,K). Swapping the two steps transposes dy.
static inline void matmul_weight_gradient(float *dw, const float *dy, const float *x, int B, int K, int N) {
    matmul_sparse(dw, dy, 1, N, x, N, K, B);
}

// ---------------------------------------------------------------------------------------------------------------------
// The network

// Everything that one batch needs on its way forward and back. Layer l reads x[l] and writes x[l + 1].
typedef struct {
    int count;                                      // images in the batch now; the last of an epoch may be short
    int *indices, *labels;                          // (B)
    float *x[MAX_LAYERS + 1], *dx[MAX_LAYERS + 1];  // (B,width[l]); x[0] is the images and x[layers] the logits
    float *probs, *losses, *affine, *noise, *field; // (B,classes), (B), (B,6), and twice (B,2,pixels)
    float *gradients;                               // laid out as the parameters; summed over the batch
} Batch;

static inline Batch allocate_batch(const Shape *shape, int capacity) {
    size_t B = (size_t)capacity;
    Batch batch;
    memset(&batch, 0, sizeof batch);
    batch.indices = ALLOCATE(int, B);
    batch.labels = ALLOCATE(int, B);
    for (int l = 0; l <= shape->layers; l++) batch.x[l] = allocate_aligned(shape->width[l] * B);
    for (int l = 1; l <= shape->layers; l++) batch.dx[l] = allocate_aligned(shape->width[l] * B);
    batch.probs = ALLOCATE(float, classes_of(shape) * B);
    batch.losses = ALLOCATE(float, B);
    batch.affine = ALLOCATE(float, 6 * B);
    batch.noise = ALLOCATE(float, 2 * B * shape->width[0]);
    batch.field = ALLOCATE(float, 2 * B * shape->width[0]);
    batch.gradients = allocate_aligned(shape->size);
    return batch;
}

static inline void free_batch(Batch *b) {
    void *buffers[] = {b->indices, b->labels, b->probs, b->losses, b->affine, b->noise, b->field, b->gradients};
    for (int i = 0; i < COUNT_OF(buffers); i++) free(buffers[i]);
    for (int l = 0; l <= MAX_LAYERS; l++) {
        free(b->x[l]);
        free(b->dx[l]);
    }
}

// Uniform in +-sqrt(3 / K) has variance 1 / K, so a sum of K products keeps the scale of its inputs. Biases stay 0.
static inline void initialize(Model *model, int seed) {
    const Shape *shape = &model->shape;
    for (int l = 0; l < shape->layers; l++) {
        uint64_t key = random_key(seed, RANDOM_WEIGHTS, l);
        float bound = sqrtf(3.0f / (float)shape->width[l]), *w = model->params + shape->weight[l];
        for (int i = 0; i < shape->width[l] * shape->width[l + 1]; i++) w[i] = bound * random_uniform(key, i);
    }
}

// From batch->x[0] and the labels to the probabilities, the losses, and the gradient at the logits.
static inline void forward(Batch *batch, const Model *model, float smoothing) {
    const Shape *shape = &model->shape;
    int B = batch->count, L = shape->layers;
    for (int l = 0; l < L; l++) {
        int K = shape->width[l], N = shape->width[l + 1];
        matmul_forward(batch->x[l + 1], batch->x[l], model->params + shape->weight[l], B, K, N);
        add_bias(batch->x[l + 1], model->params + shape->bias[l], B, N);
        if (l + 1 < L) relu_forward(batch->x[l + 1], batch->x[l + 1], B * N);
    }
    softmax(batch->probs, batch->x[L], B, classes_of(shape));
    crossentropy(batch->losses, batch->dx[L], batch->x[L], batch->probs, batch->labels, smoothing, B,
                 classes_of(shape));
}

// The chain rule, from the last layer to the first. Nobody needs the gradient of the images.
static inline void backward(Batch *batch, const Model *model) {
    const Shape *shape = &model->shape;
    for (int l = shape->layers - 1; l >= 0; l--) {
        int B = batch->count, K = shape->width[l], N = shape->width[l + 1];
        const float *dy = batch->dx[l + 1];
        reduce(batch->gradients + shape->bias[l], dy, B, N); // first, while dy is in this core's cache alone
        matmul_weight_gradient(batch->gradients + shape->weight[l], dy, batch->x[l], B, K, N);
        if (l == 0) break;
        matmul_input_gradient(batch->dx[l], dy, model->params + shape->weight[l], B, K, N);
        relu_backward(batch->dx[l], batch->dx[l], batch->x[l], B * K);
    }
}

// ---------------------------------------------------------------------------------------------------------------------
// Batches

// Centred inputs allow a far higher learning rate: their mean no longer pushes all of a unit's weights the same way.
HOST_DEVICE static inline float normalize(float grey, float mean) { return grey * (1.0f / 255) - mean; }

// Which training image comes at `position` in an epoch.
HOST_DEVICE static inline int shuffled(int seed, int epoch, int position, int count) {
    return random_permutation(random_key(seed, RANDOM_ORDER, epoch), position, count);
}

// Fills x[0] and the labels with the images that batch->indices names.
static inline void gather(Batch *batch, const Images *images, float mean) {
    size_t size = (size_t)image_size(images);
    PARALLEL_FOR(8.0 * batch->count * image_size(images))
    for (int i = 0; i < batch->count; i++) {
        const uint8_t *__restrict image = images->pixels + batch->indices[i] * size;
        float *x = batch->x[0] + i * size;
        for (size_t j = 0; j < size; j++) x[j] = normalize(image[j], mean);
        batch->labels[i] = images->labels ? images->labels[batch->indices[i]] : -1;
    }
}

// Replaces x[0] with distorted images.
static inline void augment(Batch *batch, const Images *images, const Settings *settings, int epoch, float mean) {
    int B = batch->count, size = image_size(images);
    for (int i = 0; i < B; i++)
        draw_affine(batch->affine + (size_t)i * 6, settings, epoch, batch->indices[i], images->height, images->width);
    if (settings->augment == ELASTIC) {
        uint64_t key = random_key(settings->seed, RANDOM_ELASTIC, epoch);
        float distortion = distortion_in_epoch(settings, epoch);
        for (int i = 0; i < B; i++)
            for (int j = 0; j < 2 * size; j++)
                batch->noise[i * 2 * size + j] = draw_displacement(distortion, key, batch->indices[i], j, 2 * size);
        float taps[ELASTIC_TAPS];
        elastic_taps(taps);
        blur(batch->field, batch->noise, taps, 2 * B, images->height, images->width, ELASTIC_RADIUS);
    }
    warp(batch->x[0], images->pixels, batch->indices, batch->affine, settings->augment == ELASTIC ? batch->field : NULL,
         B, images->height, images->width);
    for (int i = 0; i < B * size; i++)
        batch->x[0][i] = normalize(sharpen(batch->x[0][i], (float)settings->sharpen), mean);
}

static inline void load_training_batch(Batch *batch, const Run *run, int step) {
    const Settings *settings = &run->options.settings;
    const Images *images = &run->inputs->data.train;
    int epoch = step / run->epoch_steps, first = step % run->epoch_steps * settings->batch;
    batch->count = min_int(settings->batch, images->count - first);
    for (int i = 0; i < batch->count; i++)
        batch->indices[i] = shuffled(settings->seed, epoch, first + i, images->count);
    gather(batch, images, run->model.mean);
    if (settings->augment != NO_AUGMENT) augment(batch, images, settings, epoch, run->model.mean);
}

// Settles the learning rate, and gives the run its first weights.
static inline void start_model(Run *run) {
    Settings *settings = &run->options.settings;
    if (settings->lr == UNSET) settings->lr = default_learning_rate(settings, &run->inputs->data);
    if (!allocate_model(run)) initialize(&run->model, settings->seed);
}

#ifndef TESTING // train_mlp.cu and the checker in dev/ include everything above

// ---------------------------------------------------------------------------------------------------------------------
// Training

enum { EVALUATION_BATCH = 128 };

// Returns the milliseconds that it took.
static double train_step(Run *run, Batch *batch) {
    const Settings *settings = &run->options.settings;
    double began_ms = clock_ms();
    load_training_batch(batch, run, run->progress.step);
    forward(batch, &run->model, (float)settings->label_smoothing);
    backward(batch, &run->model);
    optimize(&run->model, batch->gradients, rule_for_step(settings, run->progress.step, run->total_steps));
    return clock_ms() - began_ms;
}

// Scores images that have labels, and prints predictions for images that have none.
static Score evaluate(const Run *run, Batch *batch, const Images *images) {
    Score score = {0, images->count, 0};
    int classes = classes_of(&run->model.shape);
    for (int first = 0; first < images->count; first += EVALUATION_BATCH) {
        batch->count = min_int(EVALUATION_BATCH, images->count - first);
        for (int i = 0; i < batch->count; i++) batch->indices[i] = first + i;
        gather(batch, images, run->model.mean);
        forward(batch, &run->model, (float)run->options.settings.label_smoothing);
        for (int i = 0; i < batch->count; i++) {
            const float *probs = batch->probs + (size_t)i * classes;
            int predicted = argmax(probs, classes);
            score.correct += predicted == batch->labels[i];
            score.loss_sum += batch->losses[i];
            if (!images->labels) print_prediction(first + i, predicted, probs[predicted]);
        }
    }
    return score;
}

static void train_and_evaluate(Run *run) {
    const Inputs *inputs = run->inputs;
    Batch batch = allocate_batch(&run->model.shape, max_int(run->options.settings.batch, EVALUATION_BATCH));
    Threads threads = {0};
    bool scored = false;
    begin_report(run);
    start_clock_and_signals(run);
    while (!is_finished(run)) {
        double ms = train_step(run, &batch);
        advance(run, 1, batch.losses, ms);
        adapt_threads(&threads, ms);
        scored = epoch_line_is_due(run);
        if (scored) {
            run->score = evaluate(run, &batch, &inputs->data.test);
            report_epoch(run);
        }
        if (checkpoint_is_due(run)) write_checkpoint(run);
        draw_progress_bar(run);
    }
    if (!scored && !was_interrupted(run)) run->score = evaluate(run, &batch, &inputs->data.test);
    write_results(run);
    if (!run->diverged) evaluate(run, &batch, &inputs->unlabelled);
    restore_threads(&threads);
    free_batch(&batch);
}

// ---------------------------------------------------------------------------------------------------------------------
// --check: the backward pass against finite differences

enum { CHECK_IMAGES = 13, CHECK_PROBES = 4 }; // 13 leaves part of a tile over, whichever way it is cut

// The batch's total loss in double precision, by the plainest loops, sharing no code with forward(). Each ReLU keeps
// the side of its kink that forward() found, so that the loss is smooth and a difference quotient is accurate.
static double exact_loss(const Batch *batch, const Shape *shape, const double *params, double smoothing) {
    double *x = ALLOCATE(double, widest(shape)), *y = ALLOCATE(double, widest(shape)), loss = 0;
    int classes = classes_of(shape);
    for (int i = 0; i < batch->count; i++) {
        for (int k = 0; k < shape->width[0]; k++) x[k] = batch->x[0][i * shape->width[0] + k];
        for (int l = 0; l < shape->layers; l++) {
            int K = shape->width[l], N = shape->width[l + 1];
            PARALLEL_FOR(1.0 * K * N)
            for (int n = 0; n < N; n++) {
                double sum = params[shape->bias[l] + n];
                for (int k = 0; k < K; k++) sum += params[shape->weight[l] + n * K + k] * x[k];
                bool on = fabs(sum) < 1e-3 ? batch->x[l + 1][i * N + n] > 0 : sum > 0;
                y[n] = on || l + 1 == shape->layers ? sum : 0;
            }
            memcpy(x, y, (size_t)N * sizeof(double));
        }
        double top = -INFINITY, total = 0;
        for (int j = 0; j < classes; j++) top = fmax(top, x[j]);
        for (int j = 0; j < classes; j++) total += exp(x[j] - top);
        for (int j = 0; j < classes; j++)
            loss += ((j == batch->labels[i]) * (1 - smoothing) + smoothing / classes) * (top + log(total) - x[j]);
    }
    free(x);
    free(y);
    return loss;
}

// Moves a whole tensor a little way along random directions v. The loss should change at the rate gradient . v, so each
// probe tests every element of the gradient at once, and an error anywhere shows in proportion to its size.
static double gradient_error(const Batch *batch, const Model *model, double *params, int index, double smoothing) {
    const double h = 1e-7;
    Tensor tensor = tensor_at(&model->shape, index);
    int begin = tensor.offset, end = begin + tensor.rows * tensor.cols;
    double missed = 0, expected = 0;
    for (int probe = 0; probe < CHECK_PROBES; probe++) {
        uint64_t key = random_key(index, RANDOM_CHECK, probe);
        double measured = 0, predicted = 0;
        for (int side = -1; side <= 1; side += 2) {
            for (int i = begin; i < end; i++) params[i] = model->params[i] + side * h * random_uniform(key, i);
            measured += side * exact_loss(batch, &model->shape, params, smoothing) / (2 * h);
        }
        for (int i = begin; i < end; i++) predicted += (double)batch->gradients[i] * random_uniform(key, i);
        missed += (predicted - measured) * (predicted - measured);
        expected += measured * measured;
    }
    for (int i = begin; i < end; i++) params[i] = model->params[i];
    return sqrt(missed / expected); // a gradient of all zeros proves nothing: 0 / 0 fails
}

static void check(Run *run) {
    const Model *model = &run->model;
    double smoothing = run->options.settings.label_smoothing, loss = 0;
    Batch batch = allocate_batch(&model->shape, run->options.settings.batch);
    load_training_batch(&batch, run, 0);
    batch.count = min_int(batch.count, CHECK_IMAGES);
    for (int l = 0; l < model->shape.layers; l++) // biases of 0 would hide a fault in adding them
        for (int i = model->shape.bias[l]; i < model->shape.bias[l] + model->shape.width[l + 1]; i++)
            model->params[i] += 0.05f * (1 + random_uniform(random_key(0, RANDOM_CHECK, -1), i));
    forward(&batch, model, (float)smoothing);
    backward(&batch, model);

    double *params = ALLOCATE(double, model->shape.size);
    for (int i = 0; i < model->shape.size; i++) params[i] = model->params[i];
    for (int i = 0; i < batch.count; i++) loss += batch.losses[i];
    Checks checks = {&run->options, 0, 0, 0};
    print_banner(run);
    say(&run->options, "\n%d images, against finite differences in double precision:\n", batch.count);
    report_check(&checks, "loss", fabs(loss / exact_loss(&batch, &model->shape, params, smoothing) - 1), 1e-5);
    for (int t = 0; t < tensor_count(&model->shape); t++)
        report_check(&checks, tensor_at(&model->shape, t).name, gradient_error(&batch, model, params, t, smoothing),
                     1e-4);
    report_checks(&checks, run);
    free(params);
    free_batch(&batch);
}

// ---------------------------------------------------------------------------------------------------------------------

int main(int argc, char **argv) {
    double started_ms = clock_ms();
    Options options = parse_options(argc, argv, false);
    Sweep sweep = plan_sweep(&options);
    Inputs inputs;
    open_inputs(&inputs, &options, started_ms);
    for (int i = 0; i < sweep.runs; i++)
        plan_sweep_run(&sweep, &inputs, i); // a run over a limit fails before any starts

    int threads = omp_get_max_threads();
    for (int i = sweep.rank; i < sweep.runs; i += sweep.ranks) {
        Run run = plan_sweep_run(&sweep, &inputs, i);
        snprintf(run.device, sizeof run.device, "CPU, %d thread%s", threads, threads > 1 ? "s" : "");
        run.engine = "cpu";
        run.precision = "fp32";
        start_model(&run);
        if (options.check) {
            check(&run);
        } else {
            train_and_evaluate(&run);
            report_run(&sweep, i, &run);
        }
        free_model(&run.model);
    }
    finish_sweep(&sweep, &inputs);
    close_inputs(&inputs);
    return 0;
}

#endif
