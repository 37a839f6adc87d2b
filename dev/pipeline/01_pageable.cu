// Where most CUDA programs start: prepare a batch in ordinary memory, copy it, launch the kernels, and wait. The host,
// the bus and the GPU take turns.
#include "host_batch.cuh"

static void copy_launch_and_wait(Trainer *t, HostBatch *host, int steps) {
    static HostBatch *device = gpu_allocate<HostBatch>(1);
    for (int step = 0; step < steps; step++) {
        prepare_batch(host, t, step);
        CUDA_CHECK(cudaMemcpyAsync(device, host, sizeof(HostBatch), cudaMemcpyHostToDevice, t->stream));
        train_on_batch(t, device, step);
        CUDA_CHECK(cudaStreamSynchronize(t->stream));
    }
}

static void train_pageable(Trainer *t, int steps) {
    static HostBatch *host = ALLOCATE(HostBatch, 1);
    copy_launch_and_wait(t, host, steps);
}

RUNG(pageable, train_pageable, OP_BY_OP, "a copy from ordinary memory and a wait, each batch");
