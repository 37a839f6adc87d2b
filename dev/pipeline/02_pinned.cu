// The system may move ordinary pages at any time, so the GPU's copy engine cannot read them: the driver first copied
// each batch to a buffer of its own, while the host waited. Pinned pages stay put, and the copy is only enqueued.
#include "rung.cuh"

static Parcel *allocate_pinned(int count) {
    Parcel *parcels;
    CUDA_CHECK(cudaHostAlloc(&parcels, count * sizeof(Parcel), cudaHostAllocMapped));
    return parcels;
}

static void train_pinned(Trainer *t, int steps) {
    static Parcel *host = allocate_pinned(1);
    copy_launch_and_wait(t, host, steps);
}

RUNG(pinned, train_pinned, OP_BY_OP, "the same, from pinned memory");
