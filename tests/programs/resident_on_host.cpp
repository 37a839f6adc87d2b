// Holds the resident kernel, run on the host, against the CPU trainer's steps, on seeded shapes, plans and settings.
//   resident_on_host FIRST_CASE CASES
#define TESTING
#include "train_mlp_cpu.c"

#include "cuda_fibers.h"
#include "fast/resident/kernel.cuh"
#include "fast/resident/planner.h"

enum { STEPS = 3 };
static uint64_t key, position;
static int draw(int below) { return (int)(random_bits(key, position++) % (uint64_t)below); }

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

static bool case_is_right(int number) {
    key = number, position = 0;
    Settings s = draw_settings();
    Shape shape =
        make_shape(draw(2) ? 32 * (1 + draw(3)) : 1 + draw(300), &s.hidden, draw(2) ? 2 + draw(15) : 17 + draw(48));
    Problem problem = {shape, round_up(s.batch, 16), moment_count(&s), 32, 200 << 10};
    int B = s.batch, K = shape.width[0], rows = problem.rows, cols = SLICE * input_slices(&shape, 0);
    Model start = make_model(shape, s), got = make_model(shape, s), wanted = make_model(shape, s);
    Network net = create_network(&wanted, &s, B);
    std::vector<float> batch_x((size_t)B * K);
    std::vector<int> batch_labels(B);
    Batch batch = {B, batch_x.data(), batch_labels.data()};
    std::vector<__half> images((size_t)STEPS * rows * cols);
    std::vector<int> labels((size_t)STEPS * rows, -1);
    std::vector<float> losses((size_t)STEPS * B), wanted_losses(losses);
    Hyperparams hyperparams[STEPS];
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0, row = step * rows; i < B; i++, row++) {
            for (int k = 0; k < K; k++)
                images[image_place(row, k, rows, cols)] = __float2half(batch.x[i * K + k] = (float)(draw(9) - 4) / 4);
            images[image_place(row, K, rows, cols)] = __float2half(1);
            labels[row] = batch.labels[i] = step == 1 && i == B - 1 ? -1 : draw(classes_of(&shape));
        }
        hyperparams[step] = hyperparams_for_step(&s, number + step, 1 << 20);
        train_step(&net, &batch, &wanted_losses[(size_t)step * B], &hyperparams[step]);
    }

    Resident p = {shape,
                  draw_plan(&problem),
                  got.params,
                  got.moments[0],
                  got.moments[1],
                  (const uint4 *)images.data(),
                  labels.data(),
                  hyperparams,
                  losses.data(),
                  number,
                  STEPS,
                  B,
                  rows,
                  s.activation,
                  (float)s.label_smoothing,
                  s.activation == ACT_RELU && s.dropout == 0};
    std::vector<uint4> messages(place_messages(&p), {(uint32_t)(number + 1) % 2, 0, 0, 0});
    p.messages = messages.data();
    bool right = run_grid(p.plan.blocks, p.plan.shared_bytes, [&] { resident_kernel(p); });
    Error error = {0, 0};
    for (size_t i = 0; i < losses.size(); i++) add_error(&error, losses[i], wanted_losses[i]);
    right = right && relative(error) <= 3e-3 && moved_alike(&shape, start.params, got.params, wanted.params, 5e-3);
    if (!right)
        printf("case %d is wrong: %d layers, batch %d, %d blocks, loss error %g\n", number, shape.layers, B,
               p.plan.blocks, relative(error));
    free_network(&net), free_model(&start), free_model(&got), free_model(&wanted);
    return right;
}

int main(int argc, char **argv) {
    if (argc != 3) fail_usage("give the first case's number, and how many to run");
    int first = (int)strtol(argv[1], NULL, 10), cases = (int)strtol(argv[2], NULL, 10), right = 0;
    for (int i = 0; i < cases; i++) right += case_is_right(first + i);
    printf("%d of %d right\n", right, cases);
    return right != cases;
}
