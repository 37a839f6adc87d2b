// The process in which versions run, on the GPU or, built with dev/host, on the CPU. worker.py starts it, and starts it
// again when a version takes it down.
//
// It writes the device's name, a line for each version that is linked in, and an empty line. Then it answers each line
//   check|again|bench SECONDS OP NAME PRECISION LAYOUT VARIANT SIZE...
// with "ok" and any measurements, or with "wrong" after saying why on standard error.
#include "problems.cuh"
#ifdef __CUDACC__
#include "timing.cuh"
#endif

#include <memory>

static FILE *replies;

static void reset(const Problem &problem) {
    for (const Array &array : problem.arrays) for_each(Fill{array});
#ifdef __CUDACC__
    size_t garbage = WORKSPACE_BYTES;
#else
    size_t garbage = 1 << 20; // all of it would take longer than most cases do
#endif
    CUDA_CHECK(cudaMemsetAsync(workspace, 0xff, garbage, stream));
    CUDA_CHECK(cudaStreamSynchronize(stream));
}

static bool verify(const Problem &problem) {
    CUDA_CHECK(cudaGetLastError());
    CUDA_CHECK(cudaDeviceSynchronize());
    for (const Array &array : problem.arrays)
        if (!verify(stderr, array)) return false;
    return true;
}

#ifdef __CUDACC__

static void open_device() {
    cudaDeviceProp device;
    cudaFuncAttributes kernel;
    CUDA_CHECK(cudaGetDeviceProperties(&device, 0));
    CUDA_CHECK(cudaFuncGetAttributes(&kernel, for_each_kernel<Fill>));
    code_arch = kernel.ptxVersion;
    CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    cudaMemPool_t pool;
    uint64_t keep_everything = UINT64_MAX;
    CUDA_CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CUDA_CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_everything));
    fprintf(replies, "%s\n", device.name);
}

// Again is from a graph, where work on the wrong stream, or a value read too early, goes missing.
static bool check(const Problem &problem, const Version *version, bool again) {
    if (!again) {
        reset(problem);
        problem.launch(version);
        return verify(problem);
    }
    Graph graph([&] { problem.launch(version); }, 1);
    CUDA_CHECK(cudaDeviceSynchronize());
    reset(problem);
    graph.replay();
    if (verify(problem)) return true;
    fputs("It was right when launched directly, and is wrong from a CUDA graph: a race, or work not on p.stream?\n",
          stderr);
    return false;
}

static bool bench(const Problem &problem, const Version *version, char *measured, size_t size) {
    Work work = [&] { problem.launch(version); };
    reset(problem);
    work();
    double enqueued = clock_ms(); // a first call is slow on the host, which says nothing of the kernel
    CUDA_CHECK(cudaDeviceSynchronize());
    double first_us = 1e3 * (clock_ms() - enqueued);
    if (!verify(problem)) return false;
    Timing timing = measure(work, first_us);
    Resources used = resources_of(work);
    snprintf(measured, size, "%g %g %.0f %.0f %g %d %d %d", timing.median, timing.spread, problem.flops, problem.bytes,
             problem.flops ? 0 : copy_microseconds(problem.bytes), used.registers, used.local_bytes,
             used.blocks_per_sm);
    return true;
}

#else

static void open_device() {
    code_arch = 80; // the first with every precision
    stream = (cudaStream_t)&stream;
    fputs("host\n", replies);
}

// Again is with the threads in reverse order.
static bool check(const Problem &problem, const Version *version, bool again) {
    reset(problem);
    host::reverse_order = again;
    host::begin_capture(stream);
    problem.launch(version);
    host::end_capture();
    return verify(problem);
}

static bool bench(const Problem &, const Version *, char *, size_t) { fail("timing needs a GPU"); }

#endif

// op, name, file, whether forward only, the precisions that can run, and why the others cannot; between tabs.
static void list_versions() {
    for (const Version *version = versions; version < versions + version_count; version++) {
        fprintf(replies, "%s\t%s\t%s\t%d\t", OP_NAMES[version->op], version->name, version->file,
                !!(version->flags & FORWARD_ONLY));
        const char *refusal = "";
        for (int precision = 0; precision < (version->op == MATMUL ? PRECISIONS : 1); precision++) {
            if (version->op == MATMUL && !(version->flags >> precision & 1)) continue;
            const char *why = why_unavailable(version, (Precision)precision, code_arch);
#ifndef __CUDACC__
            if (version->flags & (NEEDS_SM80 | NEEDS_SM90A)) why = "needs a GPU";
#endif
            if (why) refusal = why;
            else fprintf(replies, "%s ", PRECISION_NAMES[precision]);
        }
        fprintf(replies, "\t%s\n", refusal);
    }
    fputc('\n', replies);
}

static int index_of(const char *word, const char *const *words) {
    for (int i = 0; words[i]; i++)
        if (!strcmp(word, words[i])) return i;
    fail_usage("unknown word %s in a request; run this through `make check`", word);
}

// Versions take turns at one case, so the last problem is kept.
static const Problem &problem_for(const Case &asked) {
    static std::unique_ptr<Problem> problem;
    if (problem && !memcmp(&problem->asked, &asked, sizeof asked)) return *problem;
    problem.reset(); // frees its memory first
    problem = std::make_unique<Problem>();
    problem->asked = asked;
    for (int size : asked.size) problem->random_state = problem->random_state * 1000003 + size;
    POSE[asked.op](*problem);
    return *problem;
}

static void answer(const char *request) {
    char action[16], op[16], name[128], precision[16], measured[256] = "";
    unsigned seconds;
    Case asked = {};
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): choices.py has bounded the numbers
    if (sscanf(request, "%15s %u %15s %127s %15s %31s %31s %d %d %d %d", action, &seconds, op, name, precision,
               asked.layout, asked.variant, &asked.size[0], &asked.size[1], &asked.size[2], &asked.size[3]) < 8)
        fail_usage("cannot read a request; is a version's name more than one word?");
    asked.op = (Op)index_of(op, OP_NAMES);
    asked.precision = (Precision)index_of(precision, PRECISION_NAMES);
    const Version *version = find_version(asked.op, name);
    if (!version) fail_usage("no version %s=%s is linked in; run this through `make check`", op, name);
    asked.fused = version->flags & FUSED && asked.op != MATMUL;
    asked.timed = !strcmp(action, "bench");

    const Problem &problem = problem_for(asked);
    alarm(seconds); // ends the process, which is the only way to stop a kernel
    bool ok = asked.timed ? bench(problem, version, measured, sizeof measured)
                          : check(problem, version, !strcmp(action, "again"));
    alarm(0);
    fflush(stdout);
    fprintf(replies, "%s %s\n", ok ? "ok" : "wrong", measured);
}

int main() {
    int output = dup(STDOUT_FILENO);
    replies = output < 0 ? NULL : fdopen(output, "w");
    if (!replies) fail("standard output is closed; run this through `make check`");
    dup2(STDERR_FILENO, STDOUT_FILENO); // a kernel's printf must not be taken for a reply
    setvbuf(replies, NULL, _IOLBF, 0);
    open_device();
    CUDA_CHECK(cudaMalloc(&workspace, WORKSPACE_BYTES));
    list_versions();
    for (char request[512]; fgets(request, sizeof request, stdin);) answer(request);
    _Exit(0); // the runtime may be gone before the last problem's destructor runs
}
