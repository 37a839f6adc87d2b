// The emulator behind cuda_runtime.h. Blocks run one after another. Each thread of a block is a fiber, a function with
// a stack of its own, that runs until it returns or must wait at a barrier or a shuffle.
// Built without the sanitizers, which watch the kernels: it is faster so, and may touch what they forbid.
#include "mlpc/base.h"

#include "cuda_runtime.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <vector>

// AddressSanitizer's interface. These are null in a program that is linked without it.
extern "C" {
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *, size_t);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *, size_t);
__attribute__((weak)) void *__asan_get_report_address();
__attribute__((weak)) int __asan_get_report_access_type();
}

namespace host {

// ---- Device memory: between forbidden pages, and itself forbidden to host code ----

const size_t FENCE = 1 << 16; // a multiple of any page size

struct Allocation {
    char *memory;
    size_t bytes;
    const char *name = nullptr, *data = nullptr; // the part that kernels may touch, if forbid_edges() named one
    size_t data_bytes = 0;

    size_t mapped_bytes() const { return (bytes + FENCE - 1) / FENCE * FENCE; }
};
static std::vector<Allocation> allocations;

static Allocation *allocation_at(const volatile void *address) {
    for (Allocation &allocation : allocations)
        if ((uintptr_t)address - (uintptr_t)allocation.memory <= allocation.bytes) return &allocation;
    return nullptr;
}

static char *map_between_fences(size_t bytes) {
    void *memory = mmap(nullptr, bytes + 2 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail("out of memory for %zu MB; use a smaller shape", bytes >> 20);
    return (char *)memory + FENCE;
}

void *allocate(size_t bytes) {
    require_no_capture("cudaMalloc");
    Allocation allocation = {nullptr, bytes};
    allocation.memory = map_between_fences(allocation.mapped_bytes());
    allocations.push_back(allocation);
    return allocation.memory;
}

void release(void *memory) {
    require_no_capture("cudaFree");
    Allocation *allocation = allocation_at(memory);
    if (!allocation) return;
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(memory, allocation->mapped_bytes());
    munmap(allocation->memory - FENCE, allocation->mapped_bytes() + 2 * FENCE);
    *allocation = allocations.back();
    allocations.pop_back();
}

void unlock_memory(bool unlocked) {
    for (const Allocation &allocation : allocations)
        mprotect(allocation.memory, allocation.mapped_bytes(), unlocked ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void require_device(const volatile void *memory, size_t bytes, const char *what) {
    const Allocation *allocation = allocation_at(memory);
    if (!allocation || (const char *)memory + bytes > allocation->memory + allocation->bytes)
        fail("%s is not within device memory; use the pointers and sizes in the op's struct", what);
}

void forbid_edges(const char *name, const void *data, size_t bytes) {
    Allocation *allocation = allocation_at(data);
    allocation->name = name, allocation->data = (const char *)data, allocation->data_bytes = bytes;
    if (!__asan_poison_memory_region) return;
    __asan_poison_memory_region(allocation->memory, allocation->mapped_bytes());
    __asan_unpoison_memory_region(data, bytes);
}

// ---- Streams ----

static cudaStream_t captured;
void begin_capture(cudaStream_t stream) { captured = stream; }
void end_capture() { captured = nullptr; }

void require_stream(cudaStream_t stream, const char *what) {
    if (captured && stream != captured)
        fail("%s is not on the op's stream, so a CUDA graph would miss it; pass p.stream", what);
}
void require_no_capture(const char *what) {
    if (captured) fail("%s cannot be captured in a CUDA graph; only enqueue work, and use p.workspace", what);
}

// ---- Threads as fibers ----

enum State { READY, AT_BARRIER, AT_EXCHANGE, RETURNED };
struct Fiber {
    void *resume[5];
    bool started;
    State state;
    int line, source; // where it waits; the lane whose value it needs
    unsigned mask;
    uint64_t value;
    const uint64_t *received;
    dim3 index;
    ucontext_t *context;
};
static Fiber fibers[1024], scheduler, *current;
static const Launch *running;
static void (*thread_function)(void *), *thread_closure;

#ifdef __x86_64__ // swapcontext makes a system call, and a check has tens of millions of switches
__attribute__((noinline, noreturn)) static void resume(Fiber *fiber) { __builtin_longjmp(fiber->resume, 1); }
__attribute__((noinline)) static void switch_fiber(Fiber *from, Fiber *to) {
    from->started = true;
    if (__builtin_setjmp(from->resume)) return;
    if (to->started) resume(to);
    setcontext(to->context);
}
#else
static void switch_fiber(Fiber *from, Fiber *to) {
    if (!from->context) from->context = new ucontext_t;
    swapcontext(from->context, to->context);
}
#endif

static void wait(State state, int line) {
    current->state = state, current->line = line;
    switch_fiber(current, &scheduler);
}

static void fiber_main() {
    for (;;) { // a fiber serves every block of every launch
        thread_function(thread_closure);
        wait(RETURNED, 0);
    }
}

static void create(Fiber *fiber) {
    const size_t STACK_BYTES = 4 * FENCE;
    char *stack = map_between_fences(STACK_BYTES);
    mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE);
    fiber->context = new ucontext_t;
    getcontext(fiber->context);
    fiber->context->uc_stack.ss_sp = stack;
    fiber->context->uc_stack.ss_size = STACK_BYTES - (fiber - fibers) % 64 * 320; // spreads the stacks over the cache
    makecontext(fiber->context, fiber_main, 0);
}

int lane() { return (int)(current - fibers) % 32; }
void barrier(int line) { wait(AT_BARRIER, line); }

const uint64_t *exchange(unsigned mask, uint64_t value, int source, int line) {
    if (!(mask >> lane() & 1)) fail("%s, line %d: lane %d is not in its own mask", running->kernel, line, lane());
    current->mask = mask, current->value = value, current->source = source;
    wait(AT_EXCHANGE, line);
    return current->received;
}

// Completes each exchange that all its living lanes have reached. Returns whether there was one.
static bool complete_exchanges(Fiber *warp, int lanes) {
    static uint64_t values[32][32]; // by the first lane of the exchange; read before this is called again
    unsigned seen = 0, completed = 0;
    for (int first = 0; first < lanes; first++) {
        if (warp[first].state != AT_EXCHANGE || seen >> first & 1) continue;
        unsigned mask = warp[first].mask, here = 0, missing = 0;
        for (int i = 0; i < lanes; i++)
            if (mask >> i & 1 && warp[i].state != RETURNED)
                (warp[i].state == AT_EXCHANGE && warp[i].mask == mask ? here : missing) |= 1u << i;
        seen |= here;
        if (missing) continue;
        completed |= here;
        for (int i = 0; i < 32; i++) {
            values[first][i] = here >> i & 1 ? warp[i].value : 0;
            if (!(here >> i & 1)) continue;
            if (!(here >> warp[i].source & 1))
                fail("%s, line %d: lane %d reads lane %d, which has returned or takes no part; keep every lane alive",
                     running->kernel, warp[i].line, i, warp[i].source);
            warp[i].state = READY, warp[i].received = values[first];
        }
    }
    return completed;
}

static int nth(int i, int count) { return reverse_order ? count - 1 - i : i; }

static void run_warp(Fiber *warp, int lanes) {
    do {
        for (int i = 0; i < lanes; i++) {
            current = &warp[nth(i, lanes)];
            if (current->state != READY) continue;
            threadIdx = current->index;
            switch_fiber(&scheduler, current);
        }
    } while (complete_exchanges(warp, lanes));
}

// Each warp runs as far ahead of the others as it may: the order that is hardest on a missing barrier.
static void run_block(int threads) {
    blocks_started++;
    do {
        for (int t = 0; t < threads; t++) fibers[t].state = READY;
        for (int w = 0, warps = ceil_div(threads, 32); w < warps; w++) {
            int first = 32 * nth(w, warps);
            run_warp(fibers + first, min(32, threads - first));
        }
        for (int t = 0; t < threads; t++) {
            int line = fibers[t].line, other = fibers[0].line;
            if (fibers[t].state == AT_EXCHANGE)
                fail("%s, line %d: thread %d waits for lanes that never come", running->kernel, line, t);
            if (line != other)
                fail("%s, line %d: threads 0 and %d do not both reach this __syncthreads; every thread must",
                     running->kernel, max(line, other), t);
        }
    } while (fibers[0].state != RETURNED);
}

static dim3 unflatten(unsigned i, dim3 size) { return {i % size.x, i / size.x % size.y, i / size.x / size.y}; }

void run_grid(const Launch &launch, void (*thread)(void *), void *closure) {
    dim3 grid = launch.grid, block = launch.block;
    double threads = 1.0 * block.x * block.y * block.z, blocks = 1.0 * grid.x * grid.y * grid.z;
    if (threads < 1 || threads > 1024 || block.z > 64)
        fail("%s: a block of (%u,%u,%u); use 1 to 1024 threads", launch.kernel, block.x, block.y, block.z);
    if (blocks < 1 || blocks > INT_MAX || max(grid.y, grid.z) > 65535)
        fail("%s: a grid of (%u,%u,%u); none may be 0, nor y or z over 65535", launch.kernel, grid.x, grid.y, grid.z);
    if (launch.shared_bytes > 227 << 10)
        fail("%s: %zu bytes of shared memory; no GPU has over 227 KB", launch.kernel, launch.shared_bytes);
    require_stream(launch.stream, launch.kernel);

    running = &launch, thread_function = thread, thread_closure = closure, gridDim = grid, blockDim = block;
    for (int t = 0; t < threads; t++) {
        if (!fibers[t].context) create(&fibers[t]);
        fibers[t].index = unflatten(t, block);
    }
    dynamic_shared = malloc(max(launch.shared_bytes, 1u));
    unlock_memory(true);
    for (int b = 0; b < blocks; b++) {
        blockIdx = unflatten(nth(b, (int)blocks), grid);
        memset(dynamic_shared, 0xff, launch.shared_bytes);
        run_block((int)threads);
    }
    unlock_memory(false);
    free(dynamic_shared);
    running = nullptr;
}
} // namespace host

cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
    host::require_stream(stream, "a memset");
    host::require_device(to, bytes, "a memset");
    host::unlock_memory(true);
    memset(to, byte, bytes);
    host::unlock_memory(false);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    host::require_stream(stream, "a copy");
    if (kind & cudaMemcpyHostToDevice) host::require_device(to, bytes, "a copy's destination");
    if (kind & cudaMemcpyDeviceToHost) host::require_device(from, bytes, "a copy's source");
    host::unlock_memory(true);
    memcpy(to, from, bytes);
    host::unlock_memory(false);
    return cudaSuccess;
}

// AddressSanitizer calls this before its own report, which knows nothing of threads or of the op's arrays.
extern "C" void __asan_on_error() {
    using namespace host;
    const char *address = (const char *)__asan_get_report_address();
    const Allocation *allocation = allocation_at(address);
    if (!running) {
        fputs("error: bad memory access in host code; only kernels may touch the op's pointers\n", stderr);
        return;
    }
    fprintf(stderr, "error: %s, block (%u,%u,%u), thread (%u,%u,%u): out of bounds", running->kernel, blockIdx.x,
            blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
    if (allocation && allocation->name)
        fprintf(stderr, ": %s byte %td of %s, which has %zu", __asan_get_report_access_type() ? "writes" : "reads",
                address - allocation->data, allocation->name, allocation->data_bytes);
    fputc('\n', stderr);
}
