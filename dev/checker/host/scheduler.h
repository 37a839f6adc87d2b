// Runs a grid. Blocks run one after another. Each thread of a block is a fiber, which runs until it returns or must
// wait. Each warp runs as far ahead of the others as it may.
#ifndef HOST_SCHEDULER_H
#define HOST_SCHEDULER_H

#include "counts.h"
#include "fibers.h"
#include "races.h"

namespace emulator {

static void *scheduler;
static void (*thread_function)(const void *);
alignas(64) static char kernel_arguments[32 << 10];
static Tally tally;

// ---- A thread's side ----

static void wait(State state, const char *file, int line) {
    if (!current) stop("host code calls a function that only a kernel may, at " + place(file, line));
    settle_write();
    Thread *me = current;
    me->state = state, me->file = file, me->line = line;
    switch_stack(&me->resume, scheduler);
}

static void thread_main() {
    thread_function(kernel_arguments);
    wait(RETURNED, "", 0);
}

int lane() { return current ? current->number % 32 : 0; }

Tally barrier(bool vote, const char *file, int line) {
    if (current) current->value = vote;
    wait(AT_BARRIER, file, line);
    return tally;
}

unsigned active_lanes(const char *file, int line) {
    wait(AT_ACTIVEMASK, file, line);
    return current->met;
}

unsigned gather(Meeting kind, unsigned mask, uint64_t value, uint64_t *values, const char *file, int line) {
    if (!current || !(mask >> lane() & 1))
        fault(format("lane %d is not in its own mask, %#x", lane(), mask), place(file, line));
    current->meeting = kind, current->mask = mask, current->value = value;
    wait(AT_MEETING, file, line);
    if (values) memcpy(values, current->received, 32 * sizeof *values);
    return current->met;
}

unsigned lanes_with(Meeting kind, unsigned mask, uint64_t value, uint64_t wanted, const char *file, int line) {
    unsigned met = gather(kind, mask, value, nullptr, file, line), found = 0;
    for (int i = 0; i < 32; i++) found |= (unsigned)(current->received[i] == wanted) << i;
    return found & met;
}

uint64_t shuffle(unsigned mask, uint64_t value, int source, int width, const char *file, int line) {
    if (width < 1 || width > 32 || width & (width - 1))
        fault(format("a shuffle's width is %d; it must be a power of 2, up to 32", width), place(file, line));
    if (gather(SHUFFLE, mask, value, nullptr, file, line) >> source & 1) return current->received[source];
    if (suspicion.empty()) // the value is undefined, which matters only if it is used
        suspicion = accusation(format("lane %d shuffles from lane %d, which has returned or takes no part; keep every "
                                      "lane alive",
                                      lane(), source),
                               place(file, line));
    return ~(uint64_t)0;
}

// A thread that asks for one word again and again is waiting for another thread, so let the others run.
const int POLLS_A_TURN = 32, POLLS_IN_VAIN = 4096;
static void poll(uintptr_t address, uintptr_t pc) {
    current->polls = address == current->polled ? current->polls + 1 : 1;
    current->polled = address;
    if (current->polls % POLLS_A_TURN == 0) wait(POLLING, site_from(pc)->file, site_from(pc)->line);
}

// ---- The scheduler's side ----

static int nth(int i, int count) { return trial.reverse ? count - 1 - i : i; }
static bool same_place(const Thread &a, const Thread &b) {
    return a.line == b.line && (a.file == b.file || !strcmp(a.file, b.file));
}

static void resume(Thread &thread) {
    if (!thread.stack) thread.resume = prepare_stack(thread.stack = take_stack(), thread_main);
    current = &thread, threadIdx = thread.index;
    switch_stack(&scheduler, thread.resume);
    current = nullptr;
    if (thread.state == RETURNED) spare_stacks.push_back(thread.stack), thread.stack = nullptr;
}

// Completes each meeting that all its living lanes have reached. Returns whether there was one.
static bool complete_meetings(Thread *warp, int lanes) {
    static uint64_t values[32][32]; // by the meeting's first lane; read before this is called again
    unsigned seen = 0, completed = 0, living = 0;
    for (int i = 0; i < lanes; i++) living |= (unsigned)(warp[i].state != RETURNED) << i;
    for (int first = 0; first < lanes; first++) {
        const Thread &leader = warp[first];
        if (leader.state != AT_MEETING || seen >> first & 1) continue;
        unsigned here = 0;
        for (int i = first; i < lanes; i++)
            if (warp[i].state == AT_MEETING && warp[i].mask == leader.mask && warp[i].meeting == leader.meeting)
                here |= 1u << i;
        seen |= here;
        if (here != (leader.mask & living)) continue;
        completed |= here;
        order_lanes(warp, lanes, here, here == living, leader.meeting == SYNCWARP);
        for (int i = first; i < lanes; i++) {
            if (!(here >> i & 1)) continue;
            values[first][i] = warp[i].value;
            warp[i].state = READY, warp[i].met = here, warp[i].received = values[first];
        }
    }
    return completed;
}

// When no lane can go further, those at the earliest __activemask are the ones that run it together.
static bool complete_activemask(Thread *warp, int lanes) {
    const Thread *earliest = nullptr;
    for (int i = 0; i < lanes; i++)
        if (warp[i].state == AT_ACTIVEMASK && (!earliest || warp[i].line < earliest->line)) earliest = &warp[i];
    if (!earliest) return false;
    unsigned here = 0;
    for (int i = 0; i < lanes; i++)
        here |= (unsigned)(warp[i].state == AT_ACTIVEMASK && same_place(warp[i], *earliest)) << i;
    for (int i = 0; i < lanes; i++)
        if (here >> i & 1) warp[i].state = READY, warp[i].met = here;
    return true;
}

static void run_warp(Thread *warp, int lanes) {
    do {
        for (int i = 0; i < lanes; i++)
            if (warp[nth(i, lanes)].state == READY) resume(warp[nth(i, lanes)]);
    } while (complete_meetings(warp, lanes) || complete_activemask(warp, lanes));
    if (counts_file) replay_warp();
}

static string stuck(const Thread &thread, const string &what) {
    return format("%s, %s: %s\nat %s", running.kernel->name, who(thread.index, blockIdx).c_str(), what.c_str(),
                  place(thread.file, thread.line).c_str());
}

// Returns false if every thread has returned. Those that have no longer count at a barrier.
static bool complete_barrier(int count) {
    const Thread *first = nullptr;
    tally = {};
    for (Thread *thread = threads; thread < threads + count; thread++) {
        if (thread->state == AT_MEETING)
            stop(stuck(*thread, format("waits for lanes of the mask %#x that never come; every lane in a mask must "
                                       "make the same call",
                                       thread->mask)));
        if (thread->state != AT_BARRIER) continue;
        if (!first) first = thread;
        if (!same_place(*thread, *first))
            stop(stuck(*thread, format("waits at this __syncthreads, and thread %d at the one at %s; every thread must "
                                       "reach the same one",
                                       first->number, place(first->file, first->line).c_str())));
        tally.yes += (int)thread->value, tally.all++;
        thread->state = READY;
    }
    if (!first) return false;
    if (tally.all < count && suspicion.empty())
        suspicion =
            stuck(*first, format("%d threads have returned before this __syncthreads; did they have a part to do?",
                                 count - tally.all));
    order_barrier(count);
    return true;
}

// Returns whether any thread is polling, and lets those go on.
static bool resume_polling(int count, bool last_block) {
    const Thread *polling = nullptr;
    bool in_vain = true;
    for (Thread *thread = threads; thread < threads + count; thread++)
        if (thread->state == POLLING)
            polling = thread, in_vain &= thread->polls >= POLLS_IN_VAIN, thread->state = READY;
    if (!polling || !in_vain) return polling;
    if (last_block) stop(stuck(*polling, "deadlock: it waits for a value that no thread is left to write"));
    if (!trial.reverse) unsupported("a block waits for a later one, and the host runs one at a time");
    outcome.abandoned = true;
    for (Thread *thread = threads; thread < threads + count; thread++) {
        if (thread->stack) spare_stacks.push_back(thread->stack);
        thread->stack = nullptr, thread->state = RETURNED;
    }
    return false;
}

static void run_block(int count, bool last_block) {
    order_block();
    fences_seen = false;
    for (Thread *thread = threads; thread < threads + count; thread++) {
        thread->state = READY;
        thread->polls = thread->node = 0;
        thread->fenced[0] = thread->fenced[1] = thread->acquired = 0;
    }
    do {
        for (int w = 0, warps = (count + 31) / 32; w < warps; w++) {
            int first = 32 * nth(w, warps);
            run_warp(threads + first, std::min(32, count - first));
        }
    } while (resume_polling(count, last_block) || complete_barrier(count));
}

static void run_grid(const Launch &launch) {
    gridDim = launch.grid, blockDim = launch.block;
    int count = (int)(blockDim.x * blockDim.y * blockDim.z);
    double all_blocks = 1.0 * gridDim.x * gridDim.y * gridDim.z;
    int blocks = trial.dry ? 0 : (int)std::min(all_blocks, (double)INT_MAX);
    running.static_bytes = 0, running.dynamic_bytes = dynamic_region().bytes = launch.shared_bytes;
    for (int t = 0; t < count; t++)
        threads[t].number = t, threads[t].identity = (uint64_t)t << 24, threads[t].index = unflatten(t, blockDim);
    order_launch();
    if (counts_file) open_profile();
    for (int b = 0; b < blocks && !outcome.abandoned; b++) {
        blockIdx = unflatten(nth(b, blocks), gridDim);
        run_block(count, b == blocks - 1);
    }
    if (counts_file) close_profile(all_blocks, count);
}

} // namespace emulator

#endif
