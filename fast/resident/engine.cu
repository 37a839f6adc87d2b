// The `resident` engine: a whole chunk of steps in one kernel, for networks whose weights and moments fit in the GPU's
// registers. kernel.cuh takes any of them, and shallow/ is a faster special case.

#include "../assumptions.cuh"
#include "../prefetch.cuh"
#include "arguments.cuh"
#include "phase_clock.cuh"
#include "planner.h"
#include "shallow/launch.cuh"

static thread_local struct {
    shallow::Choice shallow;
    shallow::Arguments shallow_arguments;
    Resident arguments; // of the general kernel
    Prefetcher prefetcher;
    int message_size;           // of them all, counting 16 bytes
    unsigned long long *cycles; // on the device
} resident;

// A block takes all of an SM's registers, so some SMs are left for making the next batches. Distorting and
// transforming need more of them.
static int most_blocks(const Settings *settings) {
    static const int ONE_IN[2][3] = {{24, 12, 8}, {12, 5, 5}}; // by --basis and --augment
    int one_in = ONE_IN[settings->basis > 0][settings->augment];
    return gpu.multiprocessors - ceil_div(gpu.multiprocessors, one_in);
}

// A sweep asks about the same run many times, so the last answer is remembered.
static const Plan &plan_for(const Run *run) {
    static thread_local Problem last;
    static thread_local Plan plan;
    const Settings *settings = &run->options.settings;
    Problem problem = {run->model.shape, round_up(settings->batch, 16), moment_count(settings), most_blocks(settings),
                       gpu.shared_bytes};
    if (memcmp(&problem, &last, sizeof last) != 0) plan = make_plan(&(last = problem));
    return plan;
}

static shallow::Choice choose_shallow(const Run *run) {
    return shallow::choose(run, most_blocks(&run->options.settings), plan_for(run));
}

static const char *why_not_resident(const Run *run) {
    if (run->options.kernels.count) return "--kernel swaps ops, and resident has none";
    if (run->options.precision != UNSET && run->options.precision != FP16) return "resident works in fp16";
    if (classes_of(&run->model.shape) > MAX_RESIDENT_CLASSES) return "resident takes up to 64 classes";
    if (!gpu_attribute(&gpu, cudaDevAttrCooperativeLaunch)) return "resident needs cooperative launches";
    if (!choose_shallow(run).function && !plan_for(run).blocks)
        return "resident has no room on this GPU for the network and its batch";
    return NULL;
}

static int resident_runs_at_once(const Run *run) {
    shallow::Choice choice = choose_shallow(run);
    return choice.function ? choice.runs_at_once
                           : max_int(1, most_blocks(&run->options.settings) / max_int(1, plan_for(run).blocks));
}

// Makes ready for the general kernel, by `plan`.
static void start_plan(Trainer *t, const Plan &plan) {
    const Network *net = &t->net;
    Resident &p = resident.arguments = {net->shape, plan, net->params, net->moment1, net->moment2};
    p.batch = t->run->options.settings.batch, p.activation = net->activation, p.smoothing = net->smoothing,
    p.cycles = resident.cycles;
    p.relu = is_plain_relu(t->run);
    p.rows = round_up(p.batch, 16);
    resident.message_size = place_messages(&p);
    p.messages = take<uint4>(&t->arena, resident.message_size);
    start_prefetcher(&resident.prefetcher, t, p.rows, SLICE * input_slices(&p.shape, 0), FP16, INT_MAX);
    allow_shared_bytes(GENERAL_KERNEL, gpu.shared_bytes);
}

static void start_resident(Trainer *t) {
    Run *run = t->run;
    describe_ops(run, FP16);
    t->net.ops = for_evaluation(choose_ops(&run->options, default_version(MATMUL), t->stream));
    resident.cycles = run->options.profile ? take<unsigned long long>(&t->arena, 2 * MAX_PHASES) : NULL;
    shallow::Choice choice = resident.shallow = choose_shallow(run);
    if (choice.function) {
        NOTE(run, "%d blocks that exchange logits %s", choice.blocks,
             choice.in_cluster ? "in a cluster" : "through L2");
        resident.shallow_arguments = shallow::arguments_for(t, choice, resident.cycles);
        start_prefetcher(&resident.prefetcher, t, choice.rows, shallow::PIXELS, FP16, INT_MAX);
    } else {
        NOTE(run, "%d blocks that exchange activations through L2", plan_for(run).blocks);
        start_plan(t, plan_for(run));
    }
}

// Writes images as the tiles hold them, each followed by the 1 that the bias multiplies.
struct PieceOrder {
    Operand x;
    int cols, pixels, rows;
    __device__ void store(int row, int pixel, Four<float> values) const {
        for (int j = 0; j < 4; j++) values.at[j] += (float)(pixel + j == pixels);
        store4((__half *)x.at + image_place(row, pixel, rows, cols), cast4<__half>(values), ALIGNED);
    }
};

// Calls launch() for each chunk, with either kernel's arguments `p` pointing at it.
template <class Order, class Arguments, class Function>
static void train_chunks(Trainer *t, Arguments &p, size_t message_bytes, int first_step, int count, Function launch) {
    // Every message must look like one from the step before.
    auto prepare = [&] { CUDA_CHECK(cudaMemsetAsync(p.messages, (first_step + 1) % 2, message_bytes, t->stream)); };
    for_each_chunk<Order>(&resident.prefetcher, t, first_step, count, prepare, [&](int number, int done, int steps) {
        const Chunk &chunk = resident.prefetcher.chunks[number];
        p.images = (const uint4 *)chunk.x.at, p.labels = chunk.labels, p.hyperparams = chunk.hyperparams;
        p.losses = t->losses + (size_t)done * p.batch, p.first_step = first_step + done, p.steps = steps;
        launch();
    });
}

static void train_resident(Trainer *t, int first_step, int count) {
    if (resident.cycles)
        CUDA_CHECK(cudaMemsetAsync(resident.cycles, 0, sizeof *resident.cycles * 2 * MAX_PHASES, t->stream));
    if (shallow::Choice choice = resident.shallow; choice.function) {
        shallow::Arguments &p = resident.shallow_arguments;
        auto launch = [&] { shallow::launch(choice, p, t->stream); };
        size_t bytes = choice.rows * sizeof *p.messages;
        if (choice.plain) train_chunks<shallow::FragmentOrder<true>>(t, p, bytes, first_step, count, launch);
        else train_chunks<shallow::FragmentOrder<false>>(t, p, bytes, first_step, count, launch);
        return;
    }
    Resident &p = resident.arguments;
    train_chunks<PieceOrder>(t, p, resident.message_size * sizeof(uint4), first_step, count, [&] {
        void *arguments[] = {&p};
        CUDA_CHECK(cudaLaunchCooperativeKernel((void *)GENERAL_KERNEL, p.plan.blocks, RESIDENT_THREADS, arguments,
                                               p.plan.shared_bytes, t->stream));
    });
}

static void profile_resident(Trainer *t) {
    unsigned long long cycles[2 * MAX_PHASES];
    int steps = t->run->epoch_steps;
    copy_and_wait(cycles, resident.cycles, 2 * MAX_PHASES, t->stream);
    if (resident.shallow.function)
        return print_phases("phase, as one head warp sees it", SHALLOW_PHASES, cycles, steps);
    const Plan &plan = resident.arguments.plan;
    printf("\n");
    for (int l = 0; l < t->net.shape.layers; l++)
        printf("layer %d: %d tiles of %d units x %d inputs\n", l + 1, tile_count(plan.tilings[l]),
               SLICE * plan.tilings[l].units, SLICE * plan.tilings[l].inputs);
    print_phases("phase, as a first-layer tile sees it", TILE_PHASES, cycles, steps);
    print_phases("phase, as a head sees it", HEAD_PHASES, cycles + MAX_PHASES, steps);
}

extern const Engine RESIDENT_ENGINE = {
    "resident", NULL, why_not_resident, start_resident, train_resident, resident_runs_at_once, profile_resident};
