// Where most CUDA programs start: prepare a batch in ordinary memory, copy it, launch the kernels, and wait. The host,
// the bus and the GPU take turns.
#include "rung.cuh"

static void copy_launch_and_wait(Trainer *t, Parcel *host, int steps) {
    static Parcel *device = gpu_allocate<Parcel>(1);
    for (int step = 0; step < steps; step++) {
        pack_parcel(host, t, step);
        CUDA_CHECK(cudaMemcpyAsync(device, host, sizeof(Parcel), cudaMemcpyHostToDevice, t->stream));
        train_on_parcel(t, device, step);
        CUDA_CHECK(cudaStreamSynchronize(t->stream));
    }
}

static void train_pageable(Trainer *t, int steps) {
    static Parcel *host = ALLOCATE(Parcel, 1);
    copy_launch_and_wait(t, host, steps);
}

RUNG(pageable, train_pageable, OP_BY_OP, "a copy from ordinary memory and a wait, each batch");
