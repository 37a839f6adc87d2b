// A batch on its way from the host to a step, for the first five rungs.
#ifndef DEV_PIPELINE_HOST_BATCH_CUH
#define DEV_PIPELINE_HOST_BATCH_CUH

#include "rung.cuh"

// 100 KB, in one piece so that it takes one copy.
struct HostBatch {
    float x[BATCH * PIXELS];
    int labels[BATCH];
};

// Shuffles, gathers and normalizes, as a framework's data loader does.
static void prepare_batch(HostBatch *host, const Trainer *t, int step) {
    int indices[BATCH];
    Batch batch = {0, host->x, host->labels, indices};
    batch.pixels = batch.x; // there is no basis
    load_training_batch(&batch, t->run, step);
}

// Enqueues one step. The batch may be in any memory that the GPU can address, and each of its bytes is read once.
static void train_on_batch(Trainer *t, HostBatch *host, int step) {
    convert(as_fp32(t->batch.x, PIXELS), host->x, BATCH, PIXELS, t->stream);
    Batch batch = {BATCH, t->batch.x, host->labels};
    train_step(&t->net, &batch, t->losses + step * BATCH, schedule + step);
}

#endif
