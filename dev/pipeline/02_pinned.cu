// The system may move ordinary pages at any time, so the GPU's copy engine cannot read them: the driver first copied
// each batch to a buffer of its own, while the host waited. Pinned pages stay put, and the copy is only enqueued.
#include "host_batch.cuh"

static HostBatch *allocate_pinned(int count) {
    HostBatch *batches;
    CUDA_CHECK(cudaHostAlloc(&batches, count * sizeof(HostBatch), cudaHostAllocMapped));
    return batches;
}

static void train_pinned(Trainer *t, int steps) {
    static HostBatch *host = allocate_pinned(1);
    copy_launch_and_wait(t, host, steps);
}

RUNG(pinned, train_pinned, OP_BY_OP, "the same, from pinned memory");
