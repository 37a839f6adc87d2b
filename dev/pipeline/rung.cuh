// What the rungs share: the trainer itself, the table of rungs, and a batch on its way from the host to a step.
#ifndef DEV_PIPELINE_RUNG_CUH
#define DEV_PIPELINE_RUNG_CUH

#define HAVE_REFERENCE
#define main trainer_main
#include "train_mlp.cu"
#undef main

// ---- The table ----

// Which of the trainer's kernels make a step: 17 small ones, 4 fused ones, or one for many steps.
enum Step { OP_BY_OP, FUSED_OPS, ONE_KERNEL };

struct Rung {
    const char *name;
    void (*train)(Trainer *t,
                  int steps); // enqueues steps 0 to steps - 1. Its first call may allocate, and is not timed
    Step step;
    const char *summary;
};

static Rung rungs[32];
static int rung_count;

static int add_rung(Rung rung) {
    if (rung_count == COUNT_OF(rungs)) fail("more than %d rungs; remove some from dev/pipeline", rung_count);
    rungs[rung_count] = rung;
    return rung_count++;
}
#define RUNG(name, train, step, summary)                                                                               \
    [[maybe_unused]] static int rung_##name = add_rung({#name, train, step, summary})

// ---- A batch that the host prepares ----

enum { BATCH = 32, PIXELS = 784 };

// 100 KB, in one piece so that it takes one copy.
struct HostBatch {
    float x[BATCH * PIXELS];
    int labels[BATCH];
};

static Hyperparams *schedule; // (steps), on the device: it is known beforehand

// Shuffles, gathers and normalizes, as a framework's data loader does.
static void prepare_batch(HostBatch *host, const Trainer *t, int step) {
    int indices[BATCH];
    Batch batch = {0, host->x, host->labels, indices};
    load_training_batch(&batch, t->run, step);
}

// Enqueues one step. The batch may be in any memory that the GPU can address, and each of its bytes is read once.
static void train_on_batch(Trainer *t, HostBatch *host, int step) {
    convert(as_fp32(t->batch.x, PIXELS), host->x, BATCH, PIXELS, t->stream);
    Batch batch = {BATCH, t->batch.x, host->labels};
    train_step(&t->net, &batch, t->losses + step * BATCH, schedule + step);
}

#endif
