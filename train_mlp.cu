// Trains a multilayer perceptron on MNIST, on the GPU. Read train_mlp_cpu.c first: this file tells the same story, with
// the same names in the same order, and one plain kernel for each op.
//
//   nvcc -O3 -arch=native train_mlp.cu -o train_mlp -ldl && ./train_mlp      (`make train_mlp` adds fast/ and dev/)
//
// A kernel (__global__) is the body of a loop, and kernel<<<blocks, threads, 0, stream>>>(...) runs it once in each of
// blocks * threads threads. The launch returns at once; a stream runs its kernels in order, while the host goes on.
//
// An op takes its arguments as a struct from mlpc/ops.cuh, and VERSION gives its kernel a name. launch() then runs that
// kernel, or another version of the op from dev/ if --kernel asks for one. Shapes are as on the CPU: B images in a
// batch, K inputs and N outputs of a layer. dx is the gradient of the loss with respect to x.

#include "mlpc/cli/command.cuh" // flags, files, batches, printing, and --check

#include <nvtx3/nvToolsExt.h> // names stretches of time for NVIDIA's profilers

const int BLOCK = 256; // threads in a block, wherever nothing calls for another number

// This thread's number among all of the launch's: the loop index that a CPU would count through.
__device__ static int thread_number() { return (int)(blockIdx.x * blockDim.x + threadIdx.x); }

// ---------------------------------------------------------------------------------------------------------------------
// The linear layer:  z = x w^T + bias.  Its three matrix products take nearly all of the time.

const int TILE = 16; // so a block has 256 threads, and its two tiles take 2 KB

// c (M,N) = a (M,K) * b (K,N), with a thread for each element of c. a_index() and b_index() hide which factor is stored
// transposed. Neighbouring threads need the same rows of a and columns of b. So a block loads a tile of each into
// shared memory, an element a thread, and every element that it loaded then serves TILE multiply-adds.
__global__ static void matmul_kernel(Matmul p) {
    __shared__ float a[TILE][TILE], b[TILE][TILE];                // on the chip, one copy for the whole block
    int row = threadIdx.y, col = threadIdx.x;                     // this thread's place in the tile,
    int m = blockIdx.x * TILE + row, n = blockIdx.y * TILE + col; //   and in c
    float sum = 0;                                                // in a register, private to this thread
    for (int k0 = 0; k0 < p.K; k0 += TILE) {
        // Beyond a matrix's edge a tile holds 0, which adds nothing to a sum.
        a[row][col] = m < p.M && k0 + col < p.K ? ((const float *)p.a)[p.a_index(m, k0 + col)] : 0;
        b[row][col] = k0 + row < p.K && n < p.N ? ((const float *)p.b)[p.b_index(k0 + row, n)] : 0;
        __syncthreads(); // both tiles are whole before anyone reads them
        for (int k = 0; k < TILE; k++) sum += a[row][k] * b[k][col];
        __syncthreads(); // everyone has read them before they are overwritten
    }
    // Threads beyond the edge could not leave earlier: the others needed their loads, and waited at the barriers.
    if (m < p.M && n < p.N) p.c[(size_t)m * p.ldc + n] = sum;
}

// Blocks run in any order, and can't wait for each other. These need not, since each owns a tile of c.
static void matmul_plain(Matmul p) {
    dim3 grid(ceil_div(p.M, TILE), ceil_div(p.N, TILE)); // rounded up, so that the last tiles hang over the edges
    matmul_kernel<<<grid, dim3(TILE, TILE), 0, p.stream>>>(p);
}
VERSION("plain", matmul_plain, IS_DEFAULT, "16x16 tiles in shared memory, a thread an output");

// z (B,N) = x (B,K) * w (N,K)^T. The sizes are the product's M, N and K, and then the row lengths of a, b and c.
static void matmul_forward(const Ops &ops, float *z, const float *x, const float *w, int B, int K, int N) {
    launch(ops, Matmul{z, x, w, B, N, K, K, K, N, FORWARD});
}

// dx (B,K) = dz (B,N) * w (N,K). Input k reached every output n through weight (n,k), so its gradient sums over them.
static void matmul_input_gradient(const Ops &ops, float *dx, const float *dz, const float *w, int B, int K, int N) {
    launch(ops, Matmul{dx, dz, w, B, K, N, N, K, K, INPUT_GRADIENT});
}

// dw (N,K) = dz (B,N)^T * x (B,K). Weight (n,k) joined input k to output n once for each image, so its gradient sums
// over the batch.
static void matmul_weight_gradient(const Ops &ops, float *dw, const float *dz, const float *x, int B, int K, int N) {
    launch(ops, Matmul{dw, dz, x, N, K, B, N, K, K, WEIGHT_GRADIENT});
}

// z (rows,cols) += bias (cols). The grid is rounded up to whole blocks, so the last few threads have nothing to do.
__global__ static void add_bias_kernel(float *z, const float *bias, int rows, int cols) {
    int i = thread_number();
    if (i < rows * cols) z[i] += bias[i % cols];
}

static void add_bias(const Ops &ops, float *z, const float *bias, int rows, int cols) {
    add_bias_kernel<<<ceil_div(rows * cols, BLOCK), BLOCK, 0, ops.stream>>>(z, bias, rows, cols);
}

// A warp is 32 threads, its lanes, that can read each other's registers by shuffles. Each round here swaps values
// between lanes whose numbers differ in one bit, so that after five rounds all 32 hold the result.
const unsigned ALL_LANES = 0xffffffff; // a bit for each lane that takes part

__device__ static float warp_sum(float value) {
    for (int bit = 1; bit < 32; bit *= 2) value += __shfl_xor_sync(ALL_LANES, value, bit);
    return value;
}

__device__ static float warp_max(float value) {
    for (int bit = 1; bit < 32; bit *= 2) value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, bit));
    return value;
}

// sums (cols) = in (rows,cols) summed over its rows: with dz for `in`, the bias's gradient. A block sums 32 columns.
// Its 32 warps take the rows in turn, so that a warp's lanes always read neighbours, which memory delivers together.
// atomicAdd would be shorter, but its order changes from run to run, and so would the rounding of the sum.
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

// ---------------------------------------------------------------------------------------------------------------------
// The activation. Without one, a stack of linear layers would be no more than a single linear layer.
//
// HOST_DEVICE is __host__ __device__: a formula is compiled for both. The engines in fast/ call these same functions.

// These are PyTorch's definitions. To add one, give it a line here and in activation_slope(), and a row in
// mlpc/model/settings.h. ReLU is not fmaxf(z, 0), which would turn NaN into 0 and hide a run that has diverged.
HOST_DEVICE static inline float activation(int kind, float z) {
    if (kind == ACT_RELU) return z < 0 ? 0 : z;
    if (kind == ACT_LEAKY_RELU) return z < 0 ? 0.01f * z : z; // a unit that is off can still learn
    if (kind == ACT_TANH) return tanhf(z);                    // from -1 to 1
    if (kind == ACT_SIGMOID) return 1 / (1 + expf(-z));       // from 0 to 1
    if (kind == ACT_GELU)
        return z * 0.5f * erfcf(-0.70710678f * z); // z times the chance that a normal number is below z
    return NAN;
}

// The derivative of activation() at z. --check holds the two against each other.
HOST_DEVICE static inline float activation_slope(int kind, float z) {
    if (kind == ACT_RELU) return z > 0 ? 1 : 0;
    if (kind == ACT_LEAKY_RELU) return z > 0 ? 1 : 0.01f;
    if (kind == ACT_TANH) return 1 - tanhf(z) * tanhf(z);
    if (kind == ACT_SIGMOID) return activation(ACT_SIGMOID, z) * (1 - activation(ACT_SIGMOID, z));
    if (kind == ACT_GELU) return 0.5f * erfcf(-0.70710678f * z) + z * 0.39894228f * expf(-0.5f * z * z);
    return NAN;
}

// out (rows,cols) = the activation of `in`. The op is named after the activation that dev/ has versions of.
// Eight bytes move for every operation, so memory sets the speed. All threads take the same branch, which costs little.
__global__ static void activation_forward_kernel(Relu p) {
    int i = thread_number();
    if (i < p.rows * p.cols) p.out[i] = activation(p.activation, p.in[i]);
}

// dz (rows,cols) in `out` from dx (rows,cols) in `in`, by the chain rule: a small change in z moves x by the slope
// times as much. So a ReLU that was off passes nothing back, and its unit learns nothing from that image.
__global__ static void activation_backward_kernel(Relu p) {
    int i = thread_number();
    if (i >= p.rows * p.cols) return;
    float slope = activation_slope(p.activation, p.z[i]);
    p.out[i] = slope == 0 ? 0 : p.in[i] * slope; // even if dx has overflowed: infinity times 0 would be NaN
}

// One op serves both directions. Only the backward pass has activations from before to give it.
static void activation_plain(Relu p) {
    int blocks = ceil_div(p.rows * p.cols, BLOCK);
    if (p.activations) activation_backward_kernel<<<blocks, BLOCK, 0, p.stream>>>(p);
    else activation_forward_kernel<<<blocks, BLOCK, 0, p.stream>>>(p);
}
VERSION("plain", activation_plain, IS_DEFAULT, "a thread an element; does every --activation");

// x (B,N) = the activation of z (B,N). `bias` is NULL, unless the version adds the bias itself.
static void activation_forward(const Ops &ops, float *x, const float *z, const float *bias, int kind, int B, int N) {
    launch(ops, Relu{x, z, bias, NULL, B, N, NULL, kind});
}

// dz (B,N) from dx (B,N). The slope comes from z; the versions in dev/, which know only ReLU, tell it from x.
static void activation_backward(const Ops &ops, float *dz, const float *dx, const float *x, const float *z, int kind,
                                int B, int N) {
    launch(ops, Relu{dz, dx, NULL, x, B, N, NULL, kind, z});
}

// ---------------------------------------------------------------------------------------------------------------------
// What changes from step to step

typedef struct {
    int optimizer;            // SGD, MOMENTUM and so on
    float rate, weight_decay; // this step's learning rate, and the pull toward 0
    float per_image;          // 1 / batch size: the one place where a batch's sum becomes a mean
    float unbias1, unbias2; // Adam's bias correction: its moments start at 0, and these scale them up while that shows
    float dropout;          // the share of hidden units to leave out,
    uint64_t dropout_key;   //   and the random numbers that pick them
} Hyperparams;

// The learning rate rises through the warm-up, and then falls to 0: long strides first, and small ones to settle.
HOST_DEVICE static inline Hyperparams hyperparams_for_step(const Settings *s, int step, int total_steps) {
    double scale = 1, done = (double)(step - s->warmup) / max_int(1, total_steps - s->warmup);
    if (step < s->warmup) scale = (step + 1.0) / s->warmup;
    else if (s->schedule == LINEAR) scale = 1 - done;
    else if (s->schedule == COSINE) scale = 0.5 + 0.5 * cos(M_PI * done);
    Hyperparams h;
    h.optimizer = s->optimizer;
    h.rate = (float)(s->lr * scale);
    h.weight_decay = (float)s->weight_decay;
    h.per_image = 1.0f / (float)s->batch;
    h.unbias1 = (float)(1 / (1 - pow(0.9, step + 1.0)));
    h.unbias2 = (float)(1 / (1 - pow(0.999, step + 1.0)));
    h.dropout = (float)s->dropout;
    h.dropout_key = random_key(s->seed, RANDOM_DROPOUT, step);
    return h;
}

// h (count), for the steps from `first` on. Kernels read theirs from device memory, and not from their arguments, so
// that the same launches can be replayed for other steps.
__global__ static void schedule_kernel(Hyperparams *h, Settings settings, int first, int count, int total_steps) {
    int i = thread_number();
    if (i < count) h[i] = hyperparams_for_step(&settings, first + i, total_steps);
}

// ---------------------------------------------------------------------------------------------------------------------
// Dropout. Each step leaves out some hidden units at random, so that no unit can lean on another.

// What a unit is multiplied by. Those that stay are scaled up, which keeps the mean as it is without dropout.
HOST_DEVICE static inline float dropout_scale(const Hyperparams *h, int layer, int row, int unit) {
    return is_dropped(h->dropout_key, h->dropout, layer, row, unit) ? 0 : 1 / (1 - h->dropout);
}

// Scales x (rows,cols) in place. The derivative of a scaling is the same scaling, so this also serves going backward.
// No mask is stored: a random number depends only on its position, so any thread can draw it again.
__global__ static void dropout_kernel(float *x, const Hyperparams *h, int layer, int rows, int cols) {
    int i = thread_number();
    if (i < rows * cols) x[i] *= dropout_scale(h, layer, i / cols, i % cols);
}

static void dropout(const Ops &ops, float *x, const Hyperparams *h, int layer, int rows, int cols) {
    dropout_kernel<<<ceil_div(rows * cols, BLOCK), BLOCK, 0, ops.stream>>>(x, h, layer, rows, cols);
}

// ---------------------------------------------------------------------------------------------------------------------
// The loss. A row is too little work for a block and too much for a thread, so a warp takes one: lane i has columns i,
// i + 32, and so on.

// Finds a row's maximum, and returns its sum of exp(logit - maximum). expf overflows just above 88, hence the shift.
// Each lane goes through its own columns, and then the warp combines the 32 results, with no barrier and no memory.
__device__ static float sum_of_exponentials(float *top, const float *logits, int cols) {
    float mine = -INFINITY, sum = 0;
    for (int j = threadIdx.x % 32; j < cols; j += 32) mine = fmaxf(mine, logits[j]);
    *top = warp_max(mine);
    for (int j = threadIdx.x % 32; j < cols; j += 32) sum += expf(logits[j] - *top);
    return warp_sum(sum);
}

// probs (rows,cols) = exp(logits) / sum(exp(logits)), row by row. The shift cancels in the ratio.
__global__ static void softmax_kernel(Softmax p) {
    size_t row = thread_number() / 32;
    if (row >= (size_t)p.rows) return; // a whole warp leaves together, so no shuffle misses a lane
    const float *logits = p.logits + row * p.cols;
    float top, sum = sum_of_exponentials(&top, logits, p.cols);
    for (int j = threadIdx.x % 32; j < p.cols; j += 32) p.probs[row * p.cols + j] = expf(logits[j] - top) / sum;
}

static void softmax_warp(Softmax p) { softmax_kernel<<<ceil_div(p.rows, BLOCK / 32), BLOCK, 0, p.stream>>>(p); }
VERSION("warp", softmax_warp, IS_DEFAULT, "a warp a row, reduced with shuffles");

// The probability that the network should give class j. Smoothing stops it from pushing the logits apart for ever.
HOST_DEVICE static inline float target(int j, int label, float smoothing, int classes) {
    return (j == label ? 1 - smoothing : 0) + smoothing / (float)classes;
}

// One class's part of an image's cross-entropy. Without smoothing only the right class has one, -log(its probability),
// which is 0 for a network that is sure and right, and log(10) = 2.3 for one that guesses among ten digits.
HOST_DEVICE static inline float loss_term(float log_prob, float wanted) { return -wanted * log_prob; }

// The gradient of the loss at one logit. Raising logit j raises log(prob j) by 1, and lowers every log(prob) by prob j
// through the softmax's sum. The targets add up to 1, so all that is left is this difference.
HOST_DEVICE static inline float loss_gradient(float prob, float wanted) { return prob - wanted; }

// losses (rows), and their gradient dlogits (rows,cols). A row whose label is -1 is padding, and gets zeros.
__global__ static void crossentropy_kernel(Crossentropy p) {
    size_t row = thread_number() / 32, first = row * p.cols;
    if (row >= (size_t)p.rows) return;
    // A small probability rounds to 0 and has no logarithm, so the logarithms come from the logits.
    float top, log_sum = logf(sum_of_exponentials(&top, p.logits + first, p.cols)), loss = 0;
    int label = p.labels[row];
    for (int j = threadIdx.x % 32; j < p.cols; j += 32) {
        float wanted = target(j, label, p.smoothing, p.cols);
        loss += loss_term(p.logits[first + j] - top - log_sum, wanted);
        p.dlogits[first + j] = label < 0 ? 0 : loss_gradient(p.probs[first + j], wanted);
    }
    loss = warp_sum(loss);
    if (threadIdx.x % 32 == 0) p.losses[row] = label < 0 ? 0 : loss; // every lane has the sum, and one writes it
}

static void crossentropy_warp(Crossentropy p) {
    crossentropy_kernel<<<ceil_div(p.rows, BLOCK / 32), BLOCK, 0, p.stream>>>(p);
}
VERSION("from_probs", crossentropy_warp, IS_DEFAULT, "a warp a row; the gradient comes from the softmax op's output");

// ---------------------------------------------------------------------------------------------------------------------
// The optimizers, as PyTorch defines them

// Which way is uphill for one parameter, given its gradient summed over the batch. Updates its moments. To add an
// optimizer, give it a line here and a row in mlpc/model/settings.h.
HOST_DEVICE static inline float direction(Hyperparams h, float gradient_sum, float param, float *moment1,
                                          float *moment2) {
    // Weight decay pulls every parameter toward 0. AdamW alone keeps that pull out of the moments.
    float coupled = h.optimizer == ADAMW ? 0 : h.weight_decay, decoupled = h.weight_decay - coupled;
    float gradient = gradient_sum * h.per_image + coupled * param;
    if (h.optimizer == SGD) return gradient; // stochastic gradient descent: this batch's word, and no memory
    // Momentum adds up recent gradients, so that what they agree on grows and their noise cancels.
    if (h.optimizer == MOMENTUM) return *moment1 = 0.9f * *moment1 + gradient;
    // Adam divides their mean by their root mean square, so that every parameter moves at a similar speed.
    float mean = *moment1 = 0.9f * *moment1 + 0.1f * gradient;
    float square = *moment2 = 0.999f * *moment2 + 0.001f * gradient * gradient;
    return mean * h.unbias1 / (sqrtf(square * h.unbias2) + 1e-8f) + decoupled * param;
}

// A parameter after a step downhill. The gradient holds only nearby, so too high a rate overshoots and the loss grows.
HOST_DEVICE static inline float updated(float param, float rate, float uphill) { return param - rate * uphill; }

// directions (count), and the moments (count) if the optimizer keeps any. No parameter depends on another, so a thread
// takes one, and a single launch serves every layer.
__global__ static void find_directions_kernel(float *directions, float *moment1, float *moment2, const float *gradients,
                                              const float *params, const Hyperparams *h, int count) {
    int i = thread_number();
    if (i < count)
        directions[i] =
            direction(*h, gradients[i], params[i], element_or_null(moment1, i), element_or_null(moment2, i));
}

// Moves params (count) in place.
__global__ static void update_kernel(Update p) {
    int i = thread_number();
    if (i < p.count) p.params[i] = updated(p.params[i], *p.rate, p.direction[i]);
}

static void update_plain(Update p) { update_kernel<<<ceil_div(p.count, BLOCK), BLOCK, 0, p.stream>>>(p); }
VERSION("plain", update_plain, IS_DEFAULT, "a thread a parameter");

// ---------------------------------------------------------------------------------------------------------------------
// The model

// Layer l has K = width[l] inputs and N = width[l + 1] outputs. The pointers are to device memory, which the host can
// pass to kernels but cannot read.
struct Network {
    Shape shape;      // the widths, and where each layer lies in params
    int activation;   // ACT_RELU and so on
    float smoothing;  // the share of a target that is spread over all classes
    bool has_dropout; // the host decides what to launch, and can't read Hyperparams
    // All the parameters share one buffer, and these others mirror it, so that the update is one kernel.
    float *params, *gradients, *directions, *moment1, *moment2;
    float *w[MAX_LAYERS], *bias[MAX_LAYERS];   // (N,K) and (N), within params
    float *dw[MAX_LAYERS], *dbias[MAX_LAYERS]; // the same, within gradients; summed over the batch
    float *z[MAX_LAYERS], *dz[MAX_LAYERS];     // (B,N): a layer's sums. The last layer's are the logits
    float *x[MAX_LAYERS], *dx[MAX_LAYERS];     // (B,K): a layer's input. x[0] is the batch's images
    float *probs;                              // (B,classes)
    Ops ops;                                   // the stream to launch in, and the version of each op
};

// A network with room for `rows` images. take() is cudaMalloc, with the memory kept for a sweep's next run. Allocating
// waits for the whole GPU, so a step allocates nothing.
static Network create_network(Arena *arena, const Shape *shape, const Settings *settings, size_t rows) {
    Network net = {*shape, settings->activation, (float)settings->label_smoothing, settings->dropout > 0};
    net.params = take<float>(arena, shape->size);
    net.moment1 = moment_count(settings) > 0 ? take<float>(arena, shape->size) : NULL;
    net.moment2 = moment_count(settings) > 1 ? take<float>(arena, shape->size) : NULL;
    net.gradients = take<float>(arena, shape->size);
    net.directions = take<float>(arena, shape->size);
    for (int l = 0; l < shape->layers; l++) {
        net.w[l] = net.params + shape->weight[l];
        net.bias[l] = net.params + shape->bias[l];
        net.dw[l] = net.gradients + shape->weight[l];
        net.dbias[l] = net.gradients + shape->bias[l];
        net.z[l] = take<float>(arena, rows * shape->width[l + 1]);
        net.dz[l] = take<float>(arena, rows * shape->width[l + 1]);
        if (l == 0) continue; // the batch owns the first layer's input
        net.x[l] = take<float>(arena, rows * shape->width[l]);
        net.dx[l] = take<float>(arena, rows * shape->width[l]);
    }
    net.probs = take<float>(arena, rows * classes_of(shape));
    return net;
}

// Copies the parameters and the moments between the host's model and the device, and waits for that. The bus between
// them is far slower than the GPU's own memory, so this happens only at the start, at a checkpoint and at the end.
static void copy_model(const Network *net, Model *model, bool to_device) {
    float *host[] = {model->params, model->moments[0], model->moments[1]};
    float *device[] = {net->params, net->moment1, net->moment2};
    for (int i = 0; i < 3 && host[i]; i++)
        copy_and_wait(to_device ? device[i] : host[i], to_device ? host[i] : device[i], net->shape.size,
                      net->ops.stream);
}

// Uniform in +-sqrt(3 / K) has variance 1 / K, so a sum of K products keeps the scale of its inputs. Biases stay 0.
// This runs on the host, which draws the same numbers as train_mlp_cpu.c.
static void initialize(Model *model, int seed) {
    const Shape *shape = &model->shape;
    for (int l = 0; l < shape->layers; l++) {
        int K = shape->width[l], N = shape->width[l + 1];
        uint64_t key = random_key(seed, RANDOM_WEIGHTS, l);
        float bound = sqrtf(3.0f / (float)K);
        for (int i = 0; i < N * K; i++) model->params[shape->weight[l] + i] = bound * random_uniform(key, i);
    }
}

// ---------------------------------------------------------------------------------------------------------------------
// One training step. These functions only enqueue kernels: nothing here waits for the GPU. begin_op() names a row of
// --profile.

// From the images to the probabilities, losses (B), and the gradient at the logits. h is NULL when only evaluating.
// The stream starts a kernel only when the one before has ended, so each may read what the last one wrote.
static void forward(Network *net, const Batch *batch, float *losses, const Hyperparams *h) {
    Ops &ops = net->ops;
    int B = batch->count, last = net->shape.layers - 1, classes = classes_of(&net->shape);
    net->x[0] = batch->x;
    for (int l = 0; l <= last; l++) {
        int K = net->shape.width[l], N = net->shape.width[l + 1];
        bool fused = l < last && (ops.version[RELU]->flags & FUSED); // some versions in dev/ add the bias themselves
        begin_op(&ops, "forward", l);
        matmul_forward(ops, net->z[l], net->x[l], net->w[l], B, K, N); // (B,K) -> (B,N)
        if (!fused) add_bias(ops, net->z[l], net->bias[l], B, N);
        if (l == last) break; // the logits go to softmax as they are
        activation_forward(ops, net->x[l + 1], net->z[l], fused ? net->bias[l] : NULL, net->activation, B, N);
        if (h && net->has_dropout) dropout(ops, net->x[l + 1], h, l, B, N);
    }
    begin_op(&ops, "softmax and crossentropy");
    launch(ops, Softmax{net->probs, net->z[last], B, classes});
    launch(ops,
           Crossentropy{losses, net->dz[last], net->z[last], net->probs, batch->labels, net->smoothing, B, classes});
}

// The chain rule: the same ops in reverse, each turning the gradient at its output into the gradient at its inputs.
// A layer starts with dz (B,N). From it come the gradients of its own parameters, and the dz of the layer below.
static void backward(Network *net, const Batch *batch, const Hyperparams *h) {
    Ops &ops = net->ops;
    for (int l = net->shape.layers - 1; l >= 0; l--) {
        int B = batch->count, K = net->shape.width[l], N = net->shape.width[l + 1];
        begin_op(&ops, "bias gradient", l);
        launch(ops, Reduce{net->dbias[l], net->dz[l], B, N}); // (N)
        begin_op(&ops, "weight gradient", l);
        matmul_weight_gradient(ops, net->dw[l], net->dz[l], net->x[l], B, K, N); // (N,K)
        if (l == 0) break; // nobody needs the gradient of the images
        begin_op(&ops, "input gradient and activation", l);
        matmul_input_gradient(ops, net->dx[l], net->dz[l], net->w[l], B, K, N); // (B,K)
        if (net->has_dropout) dropout(ops, net->dx[l], h, l - 1, B, K);         // the units that forward() left out
        activation_backward(ops, net->dz[l - 1], net->dx[l], net->x[l], net->z[l - 1], net->activation, B, K);
    }
}

// Only now may the weights move: backward() had to see the same ones as forward(). &h->rate is a device address, which
// the host may work out so long as it does not read from it.
static void optimize(Network *net, const Hyperparams *h) {
    int count = net->shape.size;
    begin_op(&net->ops, "update");
    find_directions_kernel<<<ceil_div(count, BLOCK), BLOCK, 0, net->ops.stream>>>(
        net->directions, net->moment1, net->moment2, net->gradients, net->params, h, count);
    launch(net->ops, Update{net->params, net->directions, &h->rate, count});
}

// One batch. Its gradient is a noisy guess at the whole set's, but many rough steps beat a few exact ones.
static void train_step(Network *net, const Batch *batch, float *losses, const Hyperparams *h) {
    forward(net, batch, losses, h);
    backward(net, batch, h);
    optimize(net, h);
}

// ---------------------------------------------------------------------------------------------------------------------
// Engines: ways to take steps. `plain` is the code above. A default step is only 26 million operations, so nearly all
// of plain's time goes into starting its 17 kernels. The engines in fast/ get rid of that. They call the formulas
// above. If you edit a function or a kernel that one of them stands in for, it declines, and the banner says so.

struct Trainer {
    Run *run; // the settings, the host's copy of the model, and the progress
    const Engine *engine;
    cudaStream_t stream; // the queue of this trainer's kernels and copies
    Stopwatch stopwatch; // two CUDA events
    Arena arena;         // device memory
    Network net;
    int rows;                     // images that the network and the batch have room for
    int steps_at_once;            // the host comes up after this many, for Ctrl-C and the progress bar
    Batch batch;                  // a step's images as floats, and their labels
    Loader loader;                // fills it from the bytes of the training set
    Hyperparams *hyperparams;     // on the device
    float *batch_losses, *losses; // of each image in a batch, and in the latest call to the engine
    float *host_losses;           // a copy of those
};

static thread_local Trainer trainer; // a sweep's threads have one each, and keep it from run to run

static const char *why_not_plain(const Run *) { return NULL; } // it takes anything

// Picks each op's version, as --kernel asks.
static void start_plain(Trainer *t) {
    t->net.ops = with_scratch(plain_ops(&t->run->options, t->stream), &t->arena, t->run, t->rows);
    t->loader = create_loader(&t->arena, t->run, t->run->options.settings.batch, t->stream);
    t->hyperparams = take<Hyperparams>(&t->arena, 1);
    t->steps_at_once = EMULATED ? 4 : 256;
    describe_ops(t->run, t->net.ops.precision);
}

// The images are on the GPU already, and the losses stay there, so the host never waits between steps.
static void train_plain(Trainer *t, int first_step, int count) {
    const Settings *settings = &t->run->options.settings;
    for (int i = 0; i < count; i++) {
        schedule_kernel<<<1, 1, 0, t->stream>>>(t->hyperparams, *settings, first_step + i, 1, t->run->total_steps);
        load_training_batch(&t->batch, t->loader, t->run, first_step + i);
        train_step(&t->net, &t->batch, t->batch_losses, t->hyperparams);
        CUDA_CHECK(cudaMemcpyAsync(t->losses + (size_t)i * settings->batch, t->batch_losses,
                                   sizeof(float) * settings->batch, cudaMemcpyDeviceToDevice, t->stream));
    }
}

// For --profile: times the step with all ops but one filtered out, for each op in turn.
static void profile_plain(Trainer *t) {
    time_each_op(t->stopwatch, t->stream, [&](OpFilter *filter) {
        Network net = t->net;
        net.ops.filter = filter;
        train_step(&net, &t->batch, t->batch_losses, t->hyperparams);
    });
}

// choose_engine() takes the first in ENGINES that has no reason to decline the run.
static const Engine PLAIN_ENGINE = {"plain", NULL, why_not_plain, start_plain, train_plain, NULL, profile_plain};

#ifdef FAST
#include "fast/engines.cuh"
static const Engine *const ENGINES[] = {FAST_ENGINES, &PLAIN_ENGINE, NULL};
#else
static const Engine *const ENGINES[] = {&PLAIN_ENGINE, NULL};
#endif

// Allocates what the run needs, and puts its model on the GPU.
static void start_trainer(Trainer *t, const Engine *engine, Run *run) {
    const Settings *settings = &run->options.settings;
    if (!t->stream) { // a sweep's later runs keep these
        t->arena.stream = t->stream = create_main_stream();
        t->stopwatch = {create_event(true), create_event(true)};
    }
    t->run = run;
    t->engine = engine;
    t->arena.used = 0;
    t->rows = rows_needed(run);
    t->net = create_network(&t->arena, &run->model.shape, settings, t->rows);
    t->batch = allocate_batch(&t->arena, run, t->rows, t->stopwatch);
    t->batch_losses = take<float>(&t->arena, t->rows);
    t->losses = take<float>(&t->arena, (size_t)run->epoch_steps * settings->batch);
    free(t->host_losses);
    t->host_losses = ALLOCATE(float, (size_t)run->epoch_steps * settings->batch);
    engine->start(t);
    copy_model(&t->net, &run->model, true);
}

// Trains `count` steps and waits for them. Returns their milliseconds by the GPU's clock: the host's would only show
// how long it took to enqueue them.
static double train(Trainer *t, int first_step, int count) {
    nvtxRangePushA("train");
    t->losses = place_for_losses(t->run, first_step, t->losses); // --focus keeps an epoch's
    float ms = time_on_gpu(t->stopwatch, t->stream, [&] { t->engine->train(t, first_step, count); });
    CUDA_CHECK(cudaGetLastError()); // a launch returns no error code, so ask
    copy_and_wait(t->host_losses, t->losses, (size_t)count * t->run->options.settings.batch, t->stream);
    nvtxRangePop();
    return ms;
}

// The run, with its model brought up to date from the GPU.
static Run *fetched(Trainer *t) {
    copy_model(&t->net, &t->run->model, false);
    fetch_focus(t->run, t->stream);
    return t->run;
}

// A single step from run->model, for --check and for trying an engine.
static void trial_step(const Engine *engine, Run *run, int step, float *losses, float *gradients) {
    Trainer *t = &trainer;
    start_trainer(t, engine, run);
    train(t, step, 1);
    copy_model(&t->net, &run->model, false);
    memcpy(losses, t->host_losses, sizeof(float) * run->options.settings.batch);
    if (gradients) copy_and_wait(gradients, t->net.gradients, run->model.shape.size, t->stream);
}

// ---------------------------------------------------------------------------------------------------------------------
// Training

// Scores images that have labels, and prints predictions for images that have none. Whichever engine trained the
// weights, the plain forward() above scores them.
static Score evaluate(Trainer *t, const Images *images) {
    Score score = {0, images->count, 0};
    Network net = t->net;
    net.ops = for_evaluation(net.ops);
    size_t classes = classes_of(&net.shape);
    float *probs = ALLOCATE(float, classes * t->rows), *losses = ALLOCATE(float, t->rows);
    nvtxRangePushA("evaluate");
    for (int first = 0; first < images->count; first += t->rows) {
        load_images(&t->batch, images, first, t->rows, t->run->model.mean, t->stream);
        forward(&net, &t->batch, t->batch_losses, NULL);
        CUDA_CHECK(cudaGetLastError());
        copy_and_wait(probs, net.probs, classes * t->batch.count, t->stream);
        copy_and_wait(losses, t->batch_losses, t->batch.count, t->stream);
        for (int i = 0; i < t->batch.count; i++) {
            score_image(&score, t->run, images, first + i, probs + i * classes, (int)classes);
            score.loss_sum += losses[i];
        }
    }
    nvtxRangePop();
    free(probs);
    free(losses);
    return score;
}

// The training loop. An epoch is one pass over the training images, in an order of its own. The host enqueues many
// steps at a time, since the GPU stands idle whenever the host waits for it and then has to think.
static void train_and_evaluate(Trainer *t) {
    Run *run = t->run;
    const Images *test = &run->inputs->data.test;
    Monitor monitor = start_monitor(run); // the banner, the log, and Ctrl-C
    while (!is_finished(run)) {
        int count = steps_ahead(run, t->steps_at_once);
        double ms = train(t, run->progress.step, count);
        advance(run, count, t->host_losses, ms); // counts the steps, and notices a loss that has diverged
        if (epoch_line_is_due(run)) report_epoch(&monitor, run, evaluate(t, test));
        if (checkpoint_is_due(&monitor, run)) write_checkpoint(&monitor, fetched(t));
        draw_progress_bar(&monitor, run);
    }
    if (score_is_due(&monitor, run)) run->score = evaluate(t, test);
    Model folded = fold_basis(fetched(t), t->net.params, &t->arena, t->stopwatch); // the first layer on pixels again
    write_results(&monitor, run, folded);                                          // --save and --checkpoint
    if (!run->diverged) evaluate(t, &run->inputs->unlabelled);                     // --predict
}

// --profile: where a step's time goes.
static void profile(Trainer *t) {
    int steps = t->run->epoch_steps;
    print_banner(t->run);
    train(t, 0, steps); // lets the GPU's clocks settle
    double ms = train(t, 0, steps);
    t->engine->profile(t);
    printf("\na whole step, over one epoch: %.2f us\n", 1e3 * ms / steps);
}

static const Callbacks CALLBACKS = {ENGINES, trial_step, initialize, activation, activation_slope};

// One run, from its first weights to its result. A command is one run, unless it has --sweep; then several threads may
// be in here at once.
static void do_run(Run *run) {
    if (!allocate_model(run)) initialize(&run->model, run->options.settings.seed); // unless a file has the weights
    const Engine *engine = choose_engine(run, &CALLBACKS);
    start_trainer(&trainer, engine, run);
    if (run->options.check) check(run, engine, &CALLBACKS); // a step here against the same step on the CPU
    else if (run->options.profile) profile(&trainer);
    else train_and_evaluate(&trainer);
}

#ifndef TESTING // the checker in dev/ includes this file for its kernels
int main(int argc, char **argv) {
    static Command command;
    open_command(&command, argc, argv, &CALLBACKS); // reads the flags and the data, and starts the GPU
    run_command(&command, do_run);                  // calls do_run() for each run
    return 0;
}
#endif
