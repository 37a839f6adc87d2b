// The running launch and its threads, places in the source, and how the emulator reports a fault.
#ifndef HOST_STATE_H
#define HOST_STATE_H

#include "../measures.h"
#include "cuda_bf16.h"

#include <algorithm>
#include <map>
#include <stdarg.h>
#include <string>
#include <vector>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

// In order of the assembly, which is not that of the addresses.
extern "C" const Site mlpc_sites[];
extern "C" const int mlpc_site_count;

namespace emulator {
using std::string;
using std::vector;

enum State { READY, POLLING, AT_BARRIER, AT_MEETING, AT_ACTIVEMASK, RETURNED };

struct Thread {
    uint64_t identity; // its number, placed as in an Access
    int number, polls;
    State state;
    uint3 index;
    void *stack, *resume; // null until it starts
    const char *file;     // where it waits
    int line;
    Meeting meeting;
    unsigned mask, met; // the lanes that it waits for, and those that came
    uint64_t value;
    const uint64_t *received;
    uintptr_t polled;
    uint32_t fenced[2], acquired; // for races.h
    int node;                     // for counts.h
};

struct Kernel {
    const char *name, *signature;
    int most_threads;
    int registers; // 0 if there is no nvcc to say
    size_t allowed_dynamic_bytes = 48 << 10;
    bool opted_in;
};

static Thread threads[1024];
static __thread Thread *current; // null in host code
static struct {
    uintptr_t entry; // the kernel's KERNEL_SITE
    Kernel *kernel;
    size_t static_bytes, dynamic_bytes; // of shared memory; the first grows as arrays are first used
} running;
static Trial trial;
static Outcome outcome;
static string suspicion;

__attribute__((format(printf, 1, 2))) static string format(const char *pattern, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    return text;
}

[[noreturn]] static void stop(const string &message, int status = 1) {
    fflush(nullptr);
    fprintf(stderr, "error: %s\n", message.c_str());
    _Exit(status);
}

static void warn(const string &message) {
    fflush(stdout);
    fprintf(stderr, "warning: %s\n", message.c_str());
}

void unsupported(const char *what) { stop(format("needs a GPU: %s", what), EXIT_NEEDS_GPU); }

// ---- Places ----

static const vector<Site> &sites() {
    static const vector<Site> *sorted = [] {                      // never destroyed, since counts are written at exit
        vector<std::pair<uintptr_t, int>> order(mlpc_site_count); // sites at one address keep their order
        for (int i = 0; i < mlpc_site_count; i++) order[i] = {mlpc_sites[i].pc, i};
        std::sort(order.begin(), order.end());
        auto *all = new vector<Site>(order.size());
        for (size_t i = 0; i < order.size(); i++) (*all)[i] = mlpc_sites[order[i].second];
        return all;
    }();
    return *sorted;
}

static const Site *site_from(uintptr_t pc) {
    auto before = [](const Site &site, uintptr_t at) { return site.pc < at; };
    return sites().data() + (std::lower_bound(sites().begin(), sites().end(), pc, before) - sites().begin());
}
static const Site *sites_end() { return sites().data() + sites().size(); }

static string place(const char *file, int line) {
    return format("%s:%d", file + (strncmp(file, "./", 2) ? 0 : 2), line);
}
static string place(uintptr_t pc) {
    const Site *site = site_from(pc);
    return site < sites_end() && site->pc == pc ? place(site->file, site->line) : "an unknown line";
}

static uint3 unflatten(unsigned i, dim3 size) { return {i % size.x, i / size.x % size.y, i / size.x / size.y}; }
static string who(uint3 thread, uint3 block) {
    return format("thread (%u,%u,%u) of block (%u,%u,%u)", thread.x, thread.y, thread.z, block.x, block.y, block.z);
}

// A fault of the thread that is running, or of host code.
static string accusation(const string &what, const string &where) {
    string culprit = current ? format("%s, %s", running.kernel->name, who(threadIdx, blockIdx).c_str()) : "host code";
    return culprit + ": " + what + "\nat " + where;
}
[[noreturn]] static void fault(const string &what, const string &where) { stop(accusation(what, where)); }

} // namespace emulator

#endif
