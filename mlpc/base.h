// Errors, memory and the clock. Include this first: it asks the C library for POSIX.
#ifndef MLPC_BASE_H
#define MLPC_BASE_H

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Marks a function that both the host and kernels call.
#if defined(__CUDACC__) || defined(__HIP__)
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

// Whether emulator/ runs this program's kernels. Then no time is a GPU's, and none may be offered as one.
#ifdef __CUDA_EMULATOR__
#define EMULATED true
#else
#define EMULATED false
#endif

// TESTING leaves out a trainer's main, for a program that includes the trainer and calls only some of its functions.
#ifdef TESTING
#pragma GCC diagnostic ignored "-Wunused-function"
#ifdef __NVCC__
#pragma nv_diag_suppress 177
#endif
#endif

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { MAX_LINE = 1024, UNSET = -1 };

// ---- Errors ----

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

// How the program ends after an error. The fuzzers define it as a jump back to their loop.
#ifndef MLPC_EXIT
#define MLPC_EXIT _Exit // no exit handlers: another thread may still be starting CUDA
#endif

static inline void print_error(const char *format, va_list arguments) {
    fflush(NULL);
    fputs("error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

// These print one line, "error: ...", and end the program. Every message names the cause and the remedy.
__attribute__((noreturn, format(printf, 1, 2))) static inline void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    MLPC_EXIT(EXIT_FAILED);
}

__attribute__((noreturn, format(printf, 1, 2))) static inline void fail_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_error(format, arguments);
    va_end(arguments);
    MLPC_EXIT(EXIT_USAGE);
}

// ---- Memory ----

enum { CACHE_LINE = 64 };

static inline void *or_out_of_memory(void *memory, size_t count, size_t size) {
    if (!memory)
        fail("out of memory for %.0f MB; use a smaller network, batch or data set",
             1e-6 * (double)count * (double)size);
    return memory;
}

static inline void *allocate(size_t count, size_t size) {
    return or_out_of_memory(calloc(count ? count : 1, size), count, size);
}
#define ALLOCATE(type, count) ((type *)allocate(count, sizeof(type))) // zeroed

// Zeroed too, and starts on a cache line: a vector that straddles two lines costs two loads.
static inline float *allocate_aligned(size_t floats) {
    size_t lines = floats * sizeof(float) / CACHE_LINE + 1;
    void *memory = or_out_of_memory(aligned_alloc(CACHE_LINE, lines * CACHE_LINE), lines, CACHE_LINE);
    return (float *)memset(memory, 0, lines * CACHE_LINE);
}

// ---- Small things ----

HOST_DEVICE static inline int min_int(int a, int b) { return a < b ? a : b; }
HOST_DEVICE static inline int max_int(int a, int b) { return a > b ? a : b; }
HOST_DEVICE static inline int ceil_div(int a, int b) { return (a + b - 1) / b; }
HOST_DEVICE static inline int round_up(int a, int b) { return (int)((unsigned)(a + b - 1) / b * b); } // a >= 0

// The address of an element, in an array that may not exist.
HOST_DEVICE static inline float *element_or_null(float *array, int i) { return array ? array + i : NULL; }

static inline int argmax(const float *values, int count) {
    int best = 0;
    for (int i = 1; i < count; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

// Adds to the string in a buffer of `size` bytes, cutting off what does not fit.
__attribute__((format(printf, 3, 4))) static inline void append(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t used = strlen(text);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

static inline double clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

#endif
