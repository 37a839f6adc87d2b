// The buffers and events were ours to manage. Unified memory is one pointer, whose pages move to whichever processor
// touches them. It is the shortest code, and it loses: each step, the batch's pages fault their way there and back.
// Only the one batch is managed. Asking for more than the GPU has free makes it thrash.
#include "host_batch.cuh"

static void train_unified(Trainer *t, int steps) {
    static HostBatch *batch;
    if (!batch) CUDA_CHECK(cudaMallocManaged(&batch, sizeof(HostBatch)));
    for (int step = 0; step < steps; step++) {
        prepare_batch(batch, t, step);
        train_on_batch(t, batch, step);
        CUDA_CHECK(cudaStreamSynchronize(t->stream)); // on Windows and WSL, no kernel may run while the host writes
    }
}

RUNG(unified, train_unified, OP_BY_OP, "managed memory, moved by page faults (loses)");
