// The runtime's calls. Misuse is an error code, as on a GPU, and a message too if the program never asks for the code.
#ifndef HOST_API_H
#define HOST_API_H

#include "scheduler.h"

#include <fstream>
#include <functional>
#include <mutex>

struct CUstream_st {
    unsigned capture; // the last one that it took part in
};
struct CUevent_st {
    double ms;
    unsigned capture;
};
struct CUgraph_st {
    std::vector<std::function<void()>> work;
};

namespace emulator {

static std::recursive_mutex device_mutex;
typedef std::lock_guard<std::recursive_mutex> Lock;

// ---- Errors ----

static cudaError_t last_error;
static string unread_error;

static void finish() {
    if (counts_file) write_counts();
    if (!unread_error.empty()) stop("a CUDA call failed, and cudaGetLastError() was never asked: " + unread_error);
}

static void start_up() { [[maybe_unused]] static int once = (counts_file = getenv(COUNTS_VARIABLE), atexit(finish)); }

static cudaError_t refuse(cudaError_t error, const string &why) {
    if (trial.stream) stop(why);
    start_up();
    warn(why);
    unread_error = why;
    return last_error = error;
}

// ---- Capture: of a graph, or of a version's call in the checker ----

static unsigned captures, capture; // 0 outside one
static CUgraph_st *recording;

static bool captured(cudaStream_t stream) { return capture && stream && stream->capture == capture; }

void begin_trial(Trial next) {
    start_up();
    trial = next, outcome = {}, suspicion.clear();
    trial.stream->capture = capture = ++captures;
}

Outcome end_trial() {
    trial = {}, capture = 0;
    outcome.suspicion = suspicion.c_str();
    if (counts_file) write_counts();
    return outcome;
}

static void enqueue(cudaStream_t stream, const char *what, const std::function<void()> &work) {
    if (trial.stream && !captured(stream))
        stop(format("%s is not on the op's stream, so a CUDA graph would miss it; pass p.stream", what));
    if (recording && captured(stream)) recording->work.push_back(work);
    else work();
}

static void finish_work() {
    for (auto &[end, region] : regions()) region.awaits_sync = false, region.arriving_end = 0;
}

static cudaError_t synchronize(const char *what) {
    Lock lock(device_mutex);
    if (capture)
        stop(format("%s cannot be captured in a CUDA graph; only enqueue work%s", what,
                    trial.stream ? " on p.stream, and use p.workspace" : ""));
    finish_work();
    return cudaSuccess;
}

// ---- Launches ----

static std::map<uintptr_t, Kernel> &kernels() {
    static auto *all = new std::map<uintptr_t, Kernel>;
    return *all;
}
static bool probing;

// Of the instance that has the fewest, so that no launch is refused in error.
static int fewest_registers(const char *kernel) {
    string said;
    if (const char *path = getenv(PTXAS_VARIABLE)) std::getline(std::ifstream(path), said, '\0');
    vector<int> registers = registers_of(kernel, said);
    return registers.empty() ? 0 : registers[0];
}

__attribute__((noinline)) bool enter_kernel(const char *name, const char *signature, int most_threads, int, int) {
    if (current && !probing) return false;
    if (!probing) stop(format("%s is a kernel, and is called without <<<>>>", name), EXIT_NVCC_REFUSES);
    running.entry = (uintptr_t)__builtin_return_address(0);
    running.kernel = &kernels()[running.entry];
    if (!running.kernel->name) running.kernel->registers = fewest_registers(name);
    running.kernel->name = name, running.kernel->signature = signature, running.kernel->most_threads = most_threads;
    return true;
}

cudaError_t allow_shared(const void *function, int bytes) {
    Lock lock(device_mutex);
    if (bytes < 0 || (size_t)bytes > MOST_SHARED_BYTES)
        return refuse(cudaErrorInvalidValue,
                      format("asks for %d bytes of shared memory; no GPU has over 227 KB", bytes));
    const Site *site = site_from((uintptr_t)function);
    while (site < sites_end() && site->kind != KERNEL_SITE) site++;
    if (site == sites_end()) return refuse(cudaErrorInvalidValue, "cudaFuncSetAttribute is not given a kernel");
    kernels()[site->pc].allowed_dynamic_bytes = bytes, kernels()[site->pc].opted_in = true;
    return cudaSuccess;
}

int blocks_per_sm(int threads_per_block, size_t shared_bytes) {
    cudaDeviceProp device;
    int by_threads = device.maxThreadsPerMultiProcessor / (std::max(threads_per_block + 31, 32) / 32 * 32);
    return std::min({device.maxBlocksPerMultiProcessor, by_threads,
                     (int)(device.sharedMemPerMultiprocessor / (shared_bytes + 1024))});
}

// A pointer that is never followed does no harm, so the others are caught when they are. But a host array that is
// static could not be told from the kernel's own literals then.
void check_pointer(const volatile void *argument, int position) {
    Lock lock(device_mutex);
    uintptr_t address = (uintptr_t)argument;
    if (address && !in_arena(address) && !region_near(address) && in_program_image(address))
        stop(format("a kernel's argument %d points to host memory; copy the data to memory from cudaMalloc", position));
}

static string why_not(const Launch &launch, const Kernel &kernel) {
    dim3 grid = launch.grid, block = launch.block;
    double count = 1.0 * block.x * block.y * block.z;
    if (count < 1 || count > 1024 || block.z > 64)
        return format("a block of (%u,%u,%u); use 1 to 1024 threads, at most 64 along z", block.x, block.y, block.z);
    if (count > kernel.most_threads)
        return format("a block of %.0f threads, but __launch_bounds__ allows %d", count, kernel.most_threads);
    if (kernel.registers && count > 32 * warps_with_registers(kernel.registers))
        return format("a block of %.0f threads, of %d registers each, and an SM has %d; use smaller blocks, or "
                      "__launch_bounds__(%.0f)",
                      count, kernel.registers, REGISTERS_PER_SM, count);
    if (!grid.x || !grid.y || !grid.z || grid.x > INT_MAX || std::max(grid.y, grid.z) > 65535)
        return format("a grid of (%u,%u,%u); none may be 0, nor y or z over 65535", grid.x, grid.y, grid.z);
    if (launch.shared_bytes > kernel.allowed_dynamic_bytes)
        return format("%zu bytes of dynamic shared memory, and it may have %zu; opt in to at most 227 KB with "
                      "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes)",
                      launch.shared_bytes, kernel.allowed_dynamic_bytes);
    return "";
}

void submit(const Launch &launch, void (*thread)(const void *), const void *closure, size_t bytes) {
    if (current) unsupported("a kernel launches a kernel");
    if (bytes > sizeof kernel_arguments)
        stop("a kernel's arguments take over 32 KB; pass a pointer", EXIT_NVCC_REFUSES);
    Lock lock(device_mutex);
    start_up();
    probing = true, thread(closure), probing = false;
    string why = why_not(launch, *running.kernel);
    if (!why.empty()) {
        refuse(cudaErrorInvalidConfiguration, format("%s is launched with %s", running.kernel->name, why.c_str()));
        return;
    }
    outcome.launches++;
    outcome.threads +=
        1.0 * launch.grid.x * launch.grid.y * launch.grid.z * launch.block.x * launch.block.y * launch.block.z;
    enqueue(launch.stream, running.kernel->name,
            [=, which = running, arguments = string((const char *)closure, bytes)] {
                running = which, thread_function = thread;
                memcpy(kernel_arguments, arguments.data(), bytes);
                run_grid(launch);
            });
}

// ---- Memory ----

cudaError_t allocate(void **memory, size_t bytes, Allocator allocator) {
    Lock lock(device_mutex);
    if (allocator != MALLOC_ASYNC && trial.stream) synchronize("cudaMalloc");
    Region *region = take_region(bytes, allocator == MALLOC_MANAGED ? MANAGED
                                        : allocator == MALLOC_HOST  ? PINNED
                                                                    : GLOBAL);
    if (!region) return last_error = cudaErrorMemoryAllocation;
    *memory = (void *)region->begin;
    // New device memory is often zero by luck. Here it is NaN, as far as that is quick.
    region->unset = region->space == GLOBAL;
    if (region->unset) memset(*memory, 0xff, std::min<size_t>(bytes, 64 << 20));
    return cudaSuccess;
}

void *mapped(void *pinned) {
    Lock lock(device_mutex);
    if (!region_near((uintptr_t)pinned)) unsupported("mapped memory that is not from cudaHostAlloc");
    return pinned;
}

// Of a copy or a memset. Pinned memory is written while the host goes on.
static void note_arrival(void *to, size_t bytes) {
    uintptr_t begin = (uintptr_t)to;
    Region *region = region_near(begin);
    if (!region) return;
    region->unset = false;
    if (region->space != PINNED) return;
    region->arriving_begin = region->arriving_end ? std::min(region->arriving_begin, begin) : begin;
    region->arriving_end = std::max(region->arriving_end, begin + bytes);
}

enum Side { ON_HOST, ON_DEVICE, EITHER };

static string why_not(const void *pointer, size_t bytes, Side side) {
    const Region *region = region_near((uintptr_t)pointer);
    if (!region) return side == ON_DEVICE || !pointer ? "is not device memory" : "";
    if (region->space == FREED) return "is " + region->name + ", which has been freed";
    if (side == ON_HOST && in_arena(region->begin) && region->space == GLOBAL)
        return "is " + region->name + ", which is device memory; is the direction right?";
    if (region->holds((uintptr_t)pointer, bytes)) return "";
    return format("is out of bounds: %zu bytes from byte %td of %s, which has %zu", bytes,
                  (ptrdiff_t)((uintptr_t)pointer - region->begin), region->name.c_str(), region->bytes);
}

} // namespace emulator

// ---- The calls ----

// clang-format off
#define HOST_ERROR_NAME(name, number, text) case name: return #name;
#define HOST_ERROR_TEXT(name, number, text) case name: return text;
#define HOST_ATTRIBUTE_VALUE(name, field) case cudaDevAttr##name: *value = (int)properties.field; break;
// clang-format on

const char *cudaGetErrorName(cudaError_t error) {
    switch (error) { HOST_ERRORS(HOST_ERROR_NAME) }
    return "unrecognized error code";
}
const char *cudaGetErrorString(cudaError_t error) {
    switch (error) { HOST_ERRORS(HOST_ERROR_TEXT) }
    return "unrecognized error code";
}
cudaError_t cudaPeekAtLastError() { return emulator::unread_error.clear(), emulator::last_error; }
cudaError_t cudaGetLastError() {
    cudaError_t error = cudaPeekAtLastError();
    emulator::last_error = cudaSuccess;
    return error;
}

cudaError_t cudaSetDevice(int device) { return device ? emulator::last_error = cudaErrorInvalidDevice : cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    emulator::start_up();
    *properties = {};
    if (emulator::counts_file) properties->multiProcessorCount = SMS; // a grid that is sized by them is judged by them
    return cudaSetDevice(device);
}
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr which, int device) {
    cudaDeviceProp properties;
    cudaError_t error = cudaGetDeviceProperties(&properties, device);
    switch (which) { HOST_ATTRIBUTES(HOST_ATTRIBUTE_VALUE) }
    return error;
}
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return emulator::synchronize(__func__); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return emulator::synchronize(__func__); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return emulator::synchronize(__func__); }
cudaError_t cudaStreamCreate(cudaStream_t *stream) { return *stream = new CUstream_st(), cudaSuccess; }
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    emulator::Lock lock(emulator::device_mutex);
    emulator::enqueue(stream, "a host function", [=] { emulator::finish_work(), function(data); });
    return cudaSuccess;
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data, unsigned) {
    emulator::Lock lock(emulator::device_mutex);
    emulator::synchronize(__func__);
    return callback(stream, cudaSuccess, data), cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t *event, unsigned) { return *event = new CUevent_st(), cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    *event = {1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec,
              emulator::captured(stream) ? emulator::capture : 0};
    return cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end) {
    return *ms = (float)(end->ms - start->ms), cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    if (stream && event->capture) stream->capture = event->capture;
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    if (!stream || emulator::capture)
        return emulator::refuse(cudaErrorInvalidValue,
                                "only a stream from cudaStreamCreate can be captured, and only once");
    stream->capture = emulator::capture = ++emulator::captures;
    emulator::recording = new CUgraph_st;
    return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    if (!emulator::recording || !emulator::captured(stream))
        return emulator::refuse(cudaErrorInvalidValue, "this stream is not being captured");
    *graph = emulator::recording, emulator::recording = nullptr, emulator::capture = 0;
    return cudaSuccess;
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long) {
    return *executable = new CUgraph_st(*graph), cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    emulator::Lock lock(emulator::device_mutex);
    for (const auto &work : executable->work) emulator::enqueue(stream, "a graph", work);
    return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
    emulator::Lock lock(emulator::device_mutex);
    const emulator::Region *region = emulator::region_near((uintptr_t)memory);
    if (!memory) return cudaSuccess;
    if (!region || !emulator::in_arena(region->begin) || region->begin != (uintptr_t)memory ||
        region->space == emulator::FREED)
        return emulator::refuse(cudaErrorInvalidValue,
                                "cudaFree is given what cudaMalloc did not return, or is freed already");
    if (!emulator::recording) emulator::enqueue(stream, "cudaFreeAsync", [=] { emulator::release(memory); });
    return cudaSuccess;
}
cudaError_t cudaFree(void *memory) { return emulator::synchronize(__func__), cudaFreeAsync(memory, nullptr); }

cudaError_t cudaMemset2DAsync(void *to, size_t pitch, int byte, size_t width, size_t height, cudaStream_t stream) {
    emulator::Lock lock(emulator::device_mutex);
    if (!width || !height) return cudaSuccess;
    std::string why = emulator::why_not(to, pitch * (height - 1) + width, emulator::ON_DEVICE);
    if (!why.empty()) return emulator::refuse(cudaErrorInvalidValue, "a memset's destination " + why);
    emulator::enqueue(stream, "a memset", [=] {
        emulator::note_arrival(to, 0);
        for (size_t row = 0; row < height && !emulator::trial.dry; row++) memset((char *)to + row * pitch, byte, width);
    });
    return cudaSuccess;
}
cudaError_t cudaMemsetAsync(void *to, int byte, size_t bytes, cudaStream_t stream) {
    return cudaMemset2DAsync(to, bytes, byte, bytes, 1, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
    emulator::Lock lock(emulator::device_mutex);
    if (!width || !height) return cudaSuccess;
    auto side = [&](int bit) {
        return kind == cudaMemcpyDefault ? emulator::EITHER : kind & bit ? emulator::ON_DEVICE : emulator::ON_HOST;
    };
    std::string why = emulator::why_not(to, to_pitch * (height - 1) + width, side(cudaMemcpyHostToDevice));
    if (!why.empty()) return emulator::refuse(cudaErrorInvalidValue, "a copy's destination " + why);
    why = emulator::why_not(from, from_pitch * (height - 1) + width, side(cudaMemcpyDeviceToHost));
    if (!why.empty()) return emulator::refuse(cudaErrorInvalidValue, "a copy's source " + why);
    emulator::enqueue(stream, "a copy", [=] {
        emulator::note_arrival(to, height == 1 ? width : 0);
        for (size_t row = 0; row < height && !emulator::trial.dry; row++)
            memmove((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
    });
    return cudaSuccess;
}
cudaError_t cudaMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
    emulator::synchronize("cudaMemcpy");
    cudaError_t error = cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
    return emulator::synchronize("cudaMemcpy"), error; // it waits for earlier work, and then for itself
}
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

#endif
