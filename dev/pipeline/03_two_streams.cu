// With one buffer, the next batch could not be prepared until the step had ended. With two, and a stream for the
// copies, one batch is prepared and copied while the GPU trains on the other. That pays when the GPU is the slower
// side. Where the host already takes longer to launch a step than the GPU takes to run it, the extra calls make it
// lose.
#include "host_batch.cuh"

static void train_two_streams(Trainer *t, int steps) {
    static HostBatch *host = allocate_pinned(2), *device = gpu_allocate<HostBatch>(2);
    static cudaEvent_t used[2] = {create_event(false), create_event(false)};
    static cudaEvent_t copied = create_event(false);
    static cudaStream_t copy_stream = create_stream(false);
    for (int step = 0; step < steps; step++) {
        int i = step % 2;
        CUDA_CHECK(cudaEventSynchronize(used[i])); // the step before last is done with both of these buffers
        prepare_batch(&host[i], t, step);
        CUDA_CHECK(cudaMemcpyAsync(&device[i], &host[i], sizeof(HostBatch), cudaMemcpyHostToDevice, copy_stream));
        order_streams(copy_stream, t->stream, copied); // the step waits for its copy; the host does not
        train_on_batch(t, &device[i], step);
        CUDA_CHECK(cudaEventRecord(used[i], t->stream));
    }
}

RUNG(two_streams, train_two_streams, OP_BY_OP, "the next batch is prepared and copied during a step");
