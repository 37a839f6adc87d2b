// Holds the resident kernels, run on the emulator, against the CPU trainer's steps, on seeded shapes, plans and
// settings.
//   resident_on_host general|shallow FIRST_CASE CASES
// With MLPC_SHUFFLE=seed, warps take their turns in a random order.
#define TESTING
#define Matmul CpuMatmul // mlpc/ops.cuh has one too
#include "train_mlp_cpu.c"
#undef Matmul

#define FAST_CONTRACT_CUH // the CPU trainer's formulas stand in for these
#include "fast/resident/kernel.cuh"
#include "fast/resident/planner.h"
#include "fast/resident/shallow/kernel.cuh"
#include "fast/resident/shallow/order.cuh"
#include "mlpc/gpu.cuh"

#include <vector>

template <class T>
struct Managed {
    using value_type = T;

    T *allocate(size_t count) {
        T *memory;
        return CUDA_CHECK(cudaMallocManaged(&memory, count * sizeof(T))), memory;
    }
    void deallocate(T *memory, size_t) { CUDA_CHECK(cudaFree(memory)); }
};
template <class T>
using Array = std::vector<T, Managed<T>>;

// The blocks wait for each other. Under a cooperative launch the emulator runs them together, and as one cluster.
template <class Arguments>
static void run_grid(void (*kernel)(Arguments), int blocks, int warps, int shared_bytes, Arguments p) {
    void *arguments[] = {&p};
    allow_shared_bytes(kernel, shared_bytes);
    CUDA_CHECK(cudaLaunchCooperativeKernel(kernel, blocks, 32 * warps, arguments, shared_bytes));
    CUDA_CHECK(cudaDeviceSynchronize());
}

static uint64_t key, position;
static int draw(int below) { return (int)(random_bits(key, position++) % (uint64_t)below); }

static Model make_model(const Shape &shape, const Settings &s) {
    Model model = {shape, ALLOCATE(float, shape.size), {NULL, NULL}, 0, s.activation};
    initialize(&model, 1);
    for (int l = 0; l + 1 < shape.layers && s.activation <= ACT_LEAKY_RELU; l++) { // keeps every sum far from the kink
        for (int i = 0; i < shape.width[l] * shape.width[l + 1]; i++) model.params[shape.weight[l] + i] /= 8;
        for (int n = 0; n < shape.width[l + 1]; n++) model.params[shape.bias[l] + n] = n % 3 ? 1 : -1;
    }
    for (int m = 0; m < moment_count(&s); m++) {
        model.moments[m] = ALLOCATE(float, shape.size);
        std::fill_n(model.moments[m], shape.size, m ? 1e-4f : 0); // Adam's first step is not smooth in the gradient
    }
    return model;
}

// Some steps on random images, and what the CPU trainer makes of them. A kernel trains `got`, and writes `losses`.
struct Case {
    Model start, got, wanted;
    std::vector<float> pixels, wanted_losses; // pixels: (steps * rows, inputs)
    Array<float> losses, state[3];            // of `got`
    Array<int> labels;
    Array<Hyperparams> hyperparams;

    Case(const Shape &shape, const Settings &s, int rows, int first_step, size_t steps)
        : start(make_model(shape, s)), got(start), wanted(make_model(shape, s)), pixels(steps * rows * shape.width[0]),
          wanted_losses(steps * s.batch), losses(steps * s.batch), labels(steps * rows, -1), hyperparams(steps) {
        float **arrays[] = {&got.params, &got.moments[0], &got.moments[1]};
        for (int i = 0; i < 3 && *arrays[i]; i++)
            state[i].assign(*arrays[i], *arrays[i] + shape.size), *arrays[i] = state[i].data();
        Network net = create_network(&wanted, &s, s.batch);
        for (size_t step = 0; step < steps; step++) {
            Batch batch = {s.batch, &pixels[step * rows * shape.width[0]], &labels[step * rows]};
            for (int i = 0; i < s.batch * shape.width[0]; i++) batch.x[i] = (float)(draw(9) - 4) / 4;
            for (int i = 0; i < s.batch - (step == 1); i++) batch.labels[i] = draw(classes_of(&shape));
            hyperparams[step] = hyperparams_for_step(&s, first_step + (int)step, 1 << 20);
            train_step(&net, &batch, &wanted_losses[step * s.batch], &hyperparams[step]);
        }
        free_network(&net);
    }
    ~Case() { free_model(&start), free_model(&wanted); }

    bool is_right() const {
        Error error = {0, 0};
        for (size_t i = 0; i < losses.size(); i++) add_error(&error, losses[i], wanted_losses[i]);
        return relative(error) <= 3e-3 && moved_alike(&start.shape, start.params, got.params, wanted.params, 5e-3);
    }
};

// ---- The general kernel ----

static Settings draw_settings() {
    Settings s = default_options().settings;
    s.hidden.count = 1 + draw(3);
    for (int l = 0; l < s.hidden.count; l++) s.hidden.width[l] = draw(2) ? 32 * (1 + draw(l ? 3 : 20)) : 9 + draw(100);
    s.batch = draw(2) ? 2 + draw(20) : 50 + draw(20);
    s.activation = draw(2) ? ACT_RELU : draw(ACTIVATION_COUNT);
    s.optimizer = draw(4), s.dropout = 0.2 * draw(2), s.weight_decay = 0.01 * draw(2),
    s.lr = s.optimizer >= ADAM ? 1e-3 : 0.02;
    return s;
}

// Any plan must give the right answer, and not only the planner's.
static Plan draw_plan(const Problem *problem) {
    Plan plan = make_plan(problem);
    if (!plan.blocks) fail("the planner found no room for this case");
    for (bool drawn = draw(4) == 0; !drawn;) {
        for (int l = 0; l < problem->shape.layers; l++)
            for (plan.tilings[l].units = 0; !plan.tilings[l].units;)
                plan.tilings[l] = tiling_number(&problem->shape, l, draw(TILINGS));
        weigh_plan(problem, &plan, 0);
        drawn = plan.blocks <= problem->most_blocks;
    }
    return plan;
}

static bool general_case(int number) {
    const int STEPS = 3;
    Settings s = draw_settings();
    Shape shape =
        make_shape(draw(2) ? 32 * (1 + draw(3)) : 1 + draw(300), &s.hidden, draw(2) ? 2 + draw(15) : 17 + draw(48));
    Problem problem = {shape, round_up(s.batch, 16), moment_count(&s), 32, 200 << 10};
    int K = shape.width[0], rows = problem.rows, cols = SLICE * input_slices(&shape, 0);
    Case c(shape, s, rows, number, STEPS);
    Array<__half> images((size_t)STEPS * rows * cols);
    for (int row = 0; row < STEPS * rows; row++)
        for (int k = 0; k <= K; k++)
            images[image_place(row, k, rows, cols)] = __float2half(k < K ? c.pixels[row * K + k] : 1);

    Resident p = {shape, draw_plan(&problem), c.got.params, c.got.moments[0], c.got.moments[1]};
    p.images = (const uint4 *)images.data(), p.labels = c.labels.data(), p.hyperparams = c.hyperparams.data();
    p.losses = c.losses.data(), p.first_step = number, p.steps = STEPS, p.batch = s.batch, p.rows = rows;
    p.activation = s.activation, p.smoothing = (float)s.label_smoothing;
    p.relu = s.activation == ACT_RELU && s.dropout == 0;
    Array<uint4> messages(place_messages(&p), {(uint32_t)(number + 1) % 2, 0, 0, 0});
    p.messages = messages.data();
    run_grid(resident_kernel, p.plan.blocks, RESIDENT_WARPS, p.plan.shared_bytes, p);
    return c.is_right();
}

// ---- The shallow kernel ----

template <int TILES, int GROUPS, bool PLAIN, bool IN_CLUSTER, int PASSES = 1, bool NARROW = false>
static bool shallow_variant(int number) {
    using namespace shallow;
    using V = Variant<TILES, GROUPS, PLAIN, IN_CLUSTER, IN_CLUSTER || TILES == 1 ? PASSES : MAX_PASSES, NARROW>;
    const int STEPS = IN_CLUSTER ? V::STAGES / PASSES + 1 : 2,
              ROWS = V::ROWS * PASSES; // a stage of images is used again
    const int BLOCKS = IN_CLUSTER ? CLUSTER_BLOCKS : 32 * PASSES / HEAD_WARPS;
    Settings s = default_options().settings;
    s.hidden.width[0] = UNITS * BLOCKS / (NARROW ? 2 : 1) - draw(20), s.batch = ROWS - draw(PASSES > 1 ? 32 : 15),
    s.lr = 0.02;
    if (!PLAIN) s.activation = draw(ACTIVATION_COUNT), s.optimizer = MOMENTUM, s.dropout = 0.2, s.weight_decay = 0.01;
    Shape shape = make_shape(PIXELS - draw(100), &s.hidden, 16 * GROUPS - draw(15));
    Case c(shape, s, ROWS, number, STEPS);
    Array<__half> images((size_t)STEPS * ROWS * PIXELS);
    FragmentOrder<PLAIN> order = {{images.data()}, PIXELS};
    for (int row = 0, K = shape.width[0]; row < STEPS * ROWS; row++)
        for (int k = 0; k < K; k += 4) order.store(row, k, load4(&c.pixels[row * K + k], K - k));
    Array<Messages> messages(ROWS);
    memset(messages.data(), (number + 1) % 2, ROWS * sizeof(Messages));

    Arguments p = {c.got.params, c.got.moments[0], shape.weight[0], shape.bias[0], shape.weight[1], shape.bias[1]};
    p.pixels = shape.width[0], p.hidden = shape.width[1], p.classes = shape.width[2], p.activation = s.activation;
    p.images = (const uint4 *)images.data(), p.labels = c.labels.data(), p.hyperparams = c.hyperparams.data();
    p.losses = c.losses.data(), p.first_step = number, p.steps = STEPS, p.batch = s.batch, p.passes = PASSES;
    p.smoothing = (float)s.label_smoothing, p.messages = messages.data();
    run_grid(kernel<V>, BLOCKS, WARPS, IN_CLUSTER ? sizeof(__half) * V::STAGES * V::ROWS * PIXELS : 0, p);
    return c.is_right();
}

static bool shallow_case(int number) {
    static bool (*const VARIANTS[])(int) = {
        shallow_variant<1, 1, true, true>,     shallow_variant<2, 1, true, true>,
        shallow_variant<2, 4, true, true>,     shallow_variant<2, 1, false, true>,
        shallow_variant<1, 1, true, false>,    shallow_variant<2, 1, true, false>,
        shallow_variant<2, 1, true, false, 3>, shallow_variant<2, 1, false, true, 2>,
        shallow_variant<2, 1, true, true, 2>,  shallow_variant<2, 1, false, true, 2, true>};
    return VARIANTS[number % std::size(VARIANTS)](number);
}

int main(int argc, char **argv) {
    if (argc != 4) fail_usage("give general or shallow, the first case's number, and how many to run");
    auto case_is_right = strcmp(argv[1], "shallow") == 0 ? shallow_case : general_case;
    int first = (int)strtol(argv[2], NULL, 10), cases = (int)strtol(argv[3], NULL, 10), right = 0;
    for (int number = first; number < first + cases; number++) {
        key = number, position = 0;
        if (case_is_right(number)) right++;
        else printf("case %d is wrong\n", number);
    }
    printf("%d of %d right\n", right, cases);
    return right != cases;
}
