// Runs a file reader on libFuzzer's inputs. The readers end the program on bad input, leaving their memory and files
// to the system, so here that exit is a jump, and whatever they held is released. A reader that succeeds must have
// released everything itself.
#ifndef FUZZ_HARNESS_H
#define FUZZ_HARNESS_H

#define _DEFAULT_SOURCE
#include <assert.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { MAX_HELD = 16 };
typedef enum { MEMORY, PLAIN_FILE, GZIP_FILE } Kind;
static struct {
    void *resource;
    Kind kind;
} held[MAX_HELD];
static int held_count;

static void *hold(void *resource, Kind kind) {
    assert(held_count < MAX_HELD);
    held[held_count].resource = resource;
    held[held_count].kind = kind;
    held_count += resource != NULL;
    return resource;
}

static int release(void *resource) {
    if (!resource) return 0;
    for (int i = 0; i < held_count; i++) {
        if (held[i].resource != resource) continue;
        if (held[i].kind == MEMORY) free(resource);
        else if (held[i].kind == PLAIN_FILE) fclose(resource);
        else gzclose(resource);
        held[i] = held[--held_count];
        return 0;
    }
    abort(); // released twice
}

static jmp_buf refused;
#define MLPC_EXIT(code) longjmp(refused, code)
#define calloc(count, size) hold(calloc(count, size), MEMORY)
#define fopen(path, mode) hold(fopen(path, mode), PLAIN_FILE)
#undef gzopen
#define gzopen(path, mode) hold(gzopen(path, mode), GZIP_FILE)
#define free release
#define fclose release
#define gzclose release

// Puts the bytes in a file, and calls `reader` on its path.
static void try_reader(void (*reader)(const char *path), const uint8_t *bytes, size_t size) {
    static FILE *file;
    char path[32];
    if (!file) file = tmpfile();
    if (!file || pwrite(fileno(file), bytes, size, 0) != (ssize_t)size || ftruncate(fileno(file), (off_t)size)) abort();
    snprintf(path, sizeof path, "/dev/fd/%d", fileno(file));
    if (!setjmp(refused)) {
        reader(path);
        assert(held_count == 0);
    }
    while (held_count) release(held[0].resource);
}

#endif
