// The copy was hidden, but it still cost the host three calls a step. A kernel can read pinned memory itself, across
// the bus, at the address that the host uses. That suits data that is read once and in order, as a batch is.
#include "host_batch.cuh"

static void train_zero_copy(Trainer *t, int steps) {
    static HostBatch *host = allocate_pinned(2);
    static cudaEvent_t used[2] = {create_event(false), create_event(false)};
    for (int step = 0; step < steps; step++) {
        int i = step % 2;
        CUDA_CHECK(cudaEventSynchronize(used[i])); // the step before last has read this buffer
        prepare_batch(&host[i], t, step);
        train_on_batch(t, &host[i], step);
        CUDA_CHECK(cudaEventRecord(used[i], t->stream));
    }
}

RUNG(zero_copy, train_zero_copy, OP_BY_OP, "no copy: the kernels read pinned memory");
