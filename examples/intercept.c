// Logs a program's CUDA calls, and can make one of them fail, without changing the program.
//
//   LD_PRELOAD=build/examples/libintercept.so MLPC_CALLS=calls.log PROGRAM         `make log-calls` does this
//   LD_PRELOAD=build/examples/libintercept.so MLPC_FAIL=cudaMalloc:3 PROGRAM       the third cudaMalloc fails
//   LD_PRELOAD=build/examples/libintercept.so MLPC_FAIL=40 PROGRAM                 the 40th call of the log fails
//
// The dynamic linker looks for a function in each library in turn, and LD_PRELOAD puts this one first. So the program's
// cudaMalloc is ours, and dlsym(RTLD_NEXT) finds the real one, further down the list. That works only for calls that
// the dynamic linker resolves. nvcc copies the CUDA runtime into a program unless it is linked with `-cudart shared`.
//
// Error paths are the code that never runs. Failing each call in turn runs them all: see tests/test_intercept.py.

#define _GNU_SOURCE // for RTLD_NEXT
#include "../mlpc/base.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdatomic.h>

static FILE *log_file;
static char failing_name[64]; // empty: any call counts
static long failing_number;   // 0: none fails
static atomic_long calls, candidates;

// Runs when the library is loaded, before main.
__attribute__((constructor)) static void read_environment(void) {
    const char *path = getenv("MLPC_CALLS"), *failing = getenv("MLPC_FAIL");
    if (failing) {
        const char *colon = strchr(failing, ':');
        char *end;
        failing_number = strtol(colon ? colon + 1 : failing, &end, 10);
        if (failing_number < 1 || *end)
            fail_usage("MLPC_FAIL takes N or NAME:N, as in cudaMalloc:3, not '%s'", failing);
        if (colon) snprintf(failing_name, sizeof failing_name, "%.*s", (int)(colon - failing), failing);
    }
    if (!path) return;
    log_file = fopen(path, "w");
    if (!log_file) fail("cannot write %s: %s; name another file in MLPC_CALLS", path, strerror(errno));
    setvbuf(log_file, NULL, _IOLBF, 0); // the last line before a crash is the one that matters
}

// A test that injected nothing has shown nothing.
__attribute__((destructor)) static void warn_if_unused(void) {
    if (calls == 0) fputs("warning: no CUDA call was intercepted; link the program with `-cudart shared`\n", stderr);
    else if (candidates < failing_number)
        fprintf(stderr, "warning: nothing failed, since only %ld calls match MLPC_FAIL\n", (long)candidates);
}

// ---- What every call goes through ----

// A launch with <<<...>>> returns nothing. CUDA keeps each thread's last error for cudaGetLastError, and so must we.
static _Thread_local cudaError_t injected_error;

// Returns the error that this call is to have, or cudaSuccess to let it through.
static cudaError_t inject(const char *name) {
    if (failing_name[0] && strcmp(name, failing_name) != 0) return cudaSuccess;
    if (++candidates != failing_number) return cudaSuccess;
    return injected_error = strcasestr(name, "alloc") ? cudaErrorMemoryAllocation : cudaErrorUnknown;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t real = ((cudaError_t(*)(void))dlsym(RTLD_NEXT, "cudaGetLastError"))(), injected = injected_error;
    injected_error = cudaSuccess;
    return injected ? injected : real;
}

__attribute__((format(printf, 3, 4))) static void log_call(cudaError_t result, bool injected, const char *format, ...) {
    long number = ++calls;
    if (!log_file) return;
    va_list arguments;
    va_start(arguments, format);
    flockfile(log_file); // threads must not mix their lines
    fprintf(log_file, "%ld ", number);
    vfprintf(log_file, format, arguments);
    fprintf(log_file, " = %d%s\n", (int)result, injected ? " (injected)" : "");
    funlockfile(log_file);
    va_end(arguments);
}

// Defines `name` with CUDA's own parameters. The rest is a format and its values, for the log.
#define INTERCEPT(name, parameters, arguments, format, ...)                                                            \
    cudaError_t name parameters {                                                                                      \
        static _Thread_local __typeof__(name) *real;                                                                   \
        if (!real) real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                                 \
        cudaError_t injected = inject(#name), result = injected ? injected : real arguments;                           \
        log_call(result, injected, #name "(" format ")", __VA_ARGS__);                                                 \
        return result;                                                                                                 \
    }

// ---- The calls. To log another, add it here ----

// clang-format off
INTERCEPT(cudaMalloc, (void **memory, size_t bytes), (memory, bytes), "%zu bytes", bytes)
INTERCEPT(cudaMallocManaged, (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags), "%zu bytes", bytes)
INTERCEPT(cudaHostAlloc, (void **memory, size_t bytes, unsigned flags), (memory, bytes, flags), "%zu bytes", bytes)
INTERCEPT(cudaFree, (void *memory), (memory), "%p", memory)

INTERCEPT(cudaMemset, (void *to, int byte, size_t bytes), (to, byte, bytes), "%zu bytes", bytes)
INTERCEPT(cudaMemsetAsync, (void *to, int byte, size_t bytes, cudaStream_t stream), (to, byte, bytes, stream),
          "%zu bytes, stream %p", bytes, (void *)stream)
INTERCEPT(cudaMemcpy, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind), (to, from, bytes, kind),
          "%zu bytes", bytes)
INTERCEPT(cudaMemcpyAsync, (void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream),
          (to, from, bytes, kind, stream), "%zu bytes, stream %p", bytes, (void *)stream)
INTERCEPT(cudaMemcpy2DAsync, (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t bytes, size_t rows,
                              enum cudaMemcpyKind kind, cudaStream_t stream),
          (to, to_pitch, from, from_pitch, bytes, rows, kind, stream),
          "%zu rows of %zu bytes, stream %p", rows, bytes, (void *)stream)

INTERCEPT(cudaStreamCreateWithPriority, (cudaStream_t *stream, unsigned flags, int priority), (stream, flags, priority),
          "priority %d", priority)
INTERCEPT(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags), (stream, event, flags),
          "stream %p, event %p", (void *)stream, (void *)event)
INTERCEPT(cudaStreamSynchronize, (cudaStream_t stream), (stream), "stream %p", (void *)stream)
INTERCEPT(cudaEventCreateWithFlags, (cudaEvent_t *event, unsigned flags), (event, flags), "flags %u", flags)
INTERCEPT(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream),
          "event %p, stream %p", (void *)event, (void *)stream)
INTERCEPT(cudaEventSynchronize, (cudaEvent_t event), (event), "event %p", (void *)event)
INTERCEPT(cudaDeviceSynchronize, (void), (), "%s", "")

INTERCEPT(cudaGraphInstantiateWithFlags, (cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags),
          (executable, graph, flags), "graph %p", (void *)graph)
INTERCEPT(cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream),
          "graph %p, stream %p", (void *)graph, (void *)stream)

#define LAUNCH_FORMAT "<<<(%u,%u,%u), (%u,%u,%u), %zu, %p>>>"
#define LAUNCH_VALUES(grid, block, shared_bytes, stream)                                                               \
    (grid).x, (grid).y, (grid).z, (block).x, (block).y, (block).z, shared_bytes, (void *)(stream)
#define INTERCEPT_LAUNCH(name, Kernel)                                                                                 \
    INTERCEPT(name, (Kernel kernel, dim3 grid, dim3 block, void **values, size_t shared_bytes, cudaStream_t stream),   \
              (kernel, grid, block, values, shared_bytes, stream),                                                     \
              LAUNCH_FORMAT, LAUNCH_VALUES(grid, block, shared_bytes, stream))

INTERCEPT_LAUNCH(cudaLaunchKernel, const void *) // what <<<...>>> becomes in CUDA 12,
INTERCEPT_LAUNCH(__cudaLaunchKernel, void *)     // and in CUDA 13
INTERCEPT_LAUNCH(cudaLaunchCooperativeKernel, const void *)
INTERCEPT(cudaLaunchKernelExC, (const cudaLaunchConfig_t *launch, const void *kernel, void **values),
          (launch, kernel, values),
          LAUNCH_FORMAT, LAUNCH_VALUES(launch->gridDim, launch->blockDim, launch->dynamicSmemBytes, launch->stream))
// clang-format on
