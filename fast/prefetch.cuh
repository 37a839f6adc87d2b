// Double buffering: while an engine trains on one chunk of steps, a second stream prepares the next chunk's batches.
#ifndef FAST_PREFETCH_CUH
#define FAST_PREFETCH_CUH

#include "../mlpc/gpu/operand.cuh"
#include "contract.cuh"
#include "warp.cuh"

// The batches of some steps: shuffled, distorted and converted.
struct Chunk {
    Operand x;                // (steps * rows, pixels), or in an engine's own order
    int *labels;              // (steps,rows); -1 marks padding
    Hyperparams *hyperparams; // (steps)
    cudaEvent_t used;         // the engine has finished with this chunk
};

struct Prefetcher {
    cudaStream_t stream;
    cudaEvent_t order;
    Loader loader;
    int rows, steps; // of a batch as padded; in a full chunk
    Chunk chunks[2];
};

// Rows of 16-bit operands start on 16 bytes, as the tensor cores' loads need.
static inline Operand take_operand(Trainer *t, size_t rows, int cols, Precision precision) {
    int ld = round_up(cols, 8);
    return {take<char>(&t->arena, rows * ld * operand_bytes(precision)), ld, precision};
}

// A chunk is long enough that starting one costs little, and short enough that the first, which nothing hides, is
// quick.
static inline void start_prefetcher(Prefetcher *p, Trainer *t, int rows, int cols, Precision precision,
                                    int most_steps) {
    const Run *run = t->run;
    if (!p->stream) {
        p->stream = create_stream(false), p->order = create_event(false);
        for (Chunk &chunk : p->chunks) chunk.used = create_event(false);
    }
    int images = (run->options.settings.augment ? 16384 : 32768) * 784 / max_int(pixel_count(run), 784);
    most_steps = min_int(most_steps, max_int(1, images / rows));
    if (run->method.longest_chunk) most_steps = min_int(most_steps, run->method.longest_chunk);
    p->rows = rows;
    int stretch = min_int(run->epoch_steps, steps_left_in_round(&run->focus, 0));
    p->steps = ceil_div(stretch, ceil_div(stretch, most_steps));
    t->steps_at_once = 64 * p->steps;
    size_t count = (size_t)p->steps * rows;
    for (Chunk &chunk : p->chunks) {
        chunk.x = take_operand(t, count, cols, precision);
        chunk.labels = take<int>(&t->arena, count);
        chunk.hyperparams = take<Hyperparams>(&t->arena, p->steps);
    }
    p->loader = create_loader(&t->arena, run, count, p->stream);
}

__global__ static void chunk_schedule_kernel(Hyperparams *h, Settings settings, int first, int count, int total_steps) {
    if (thread_number() < count)
        h[thread_number()] = hyperparams_for_step(&settings, first + thread_number(), total_steps);
}

// The steps in the chunk that starts at `step`, when `left` remain. No chunk goes beyond a round of --focus.
static inline int chunk_length(const Prefetcher *p, const Run *run, int step, int left) {
    return min_int(steps_left_in_round(&run->focus, step % run->epoch_steps), min_int(p->steps, left));
}

// Calls train(chunk's number, steps done before it, its steps) for each chunk. `Output` lays its images out.
// A chunk is made once the last but one has been trained on. So a round of --focus has the losses that it needs.
// No training hides the making of the first, so meanwhile the trainer's stream does prepare() and the schedule.
template <class Output, class Prepare, class Train>
static void for_each_chunk(Prefetcher *p, Trainer *t, int first_step, int count, Prepare prepare, Train train) {
    const Run *run = t->run;
    order_streams(t->stream, p->stream, p->order);
    for (int done = 0, number = 0, steps; done < count; done += steps, number = 1 - number) {
        steps = chunk_length(p, run, first_step + done, count - done);
        Chunk *chunk = &p->chunks[number];
        CUDA_CHECK(cudaStreamWaitEvent(p->stream, chunk->used));
        load_batches(Output{chunk->x, chunk->x.ld, run->model.shape.width[0], p->rows}, chunk->labels, p->loader, run,
                     {first_step + done, steps, p->rows});
        if (!done) prepare();
        chunk_schedule_kernel<<<ceil_div(steps, 64), 64, 0, done ? p->stream : t->stream>>>(
            chunk->hyperparams, run->options.settings, first_step + done, steps, run->total_steps);
        order_streams(p->stream, t->stream, p->order);
        train(number, done, steps);
        CUDA_CHECK(cudaEventRecord(chunk->used, t->stream));
    }
}

#endif
