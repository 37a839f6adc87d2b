// With one buffer, the next batch could not be prepared until the step had ended. With two, and a stream for the
// copies, one batch is packed and copied while the GPU trains on the other. That pays when the GPU is the slower side.
// Where the host already takes longer to launch a step than the GPU takes to run it, the extra calls make it lose.
#include "rung.cuh"

static void train_two_streams(Trainer *t, int steps) {
    static Parcel *host = allocate_pinned(2), *device = gpu_allocate<Parcel>(2);
    static cudaEvent_t used[2] = {create_event(false), create_event(false)};
    for (int step = 0; step < steps; step++) {
        int i = step % 2;
        CUDA_CHECK(cudaEventSynchronize(used[i])); // the step before last is done with both of these buffers
        pack_parcel(&host[i], t, step);
        CUDA_CHECK(cudaMemcpyAsync(&device[i], &host[i], sizeof(Parcel), cudaMemcpyHostToDevice, t->feeder));
        order_streams(t->feeder, t->stream, t->order); // the step waits for its copy; the host does not
        train_on_parcel(t, &device[i], step);
        CUDA_CHECK(cudaEventRecord(used[i], t->stream));
    }
}

RUNG(two_streams, train_two_streams, OP_BY_OP, "the next batch is packed and copied during a step");
