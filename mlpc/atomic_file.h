// Replaces a file all at once: it is written under another name, then renamed. A kill or a full disk leaves the old
// one.
#ifndef MLPC_ATOMIC_FILE_H
#define MLPC_ATOMIC_FILE_H

#include "base.h"

#include <sys/stat.h>

typedef struct {
    FILE *file;
    char path[PATH_MAX], temporary[PATH_MAX + 32];
} AtomicFile;

static inline void atomic_open(AtomicFile *out, const char *path) {
    struct stat status;
    if (!realpath(path, out->path)) snprintf(out->path, sizeof out->path, "%s", path); // a link stays a link
    bool exists = !stat(out->path, &status);
    if (exists && !S_ISREG(status.st_mode)) fail("cannot write %s: it is a folder or a device; name a file", path);
    snprintf(out->temporary, sizeof out->temporary, "%s.%d.partial", out->path, (int)getpid());
    out->file = exists && access(out->path, W_OK) ? NULL : fopen(out->temporary, "wb");
    if (!out->file) fail("cannot write %s: %s; name a file in a folder that you can write to", path, strerror(errno));
}

static inline void atomic_commit(AtomicFile *out) {
    bool written = !fflush(out->file) && !ferror(out->file) && !fsync(fileno(out->file));
    if (!fclose(out->file) && written && !rename(out->temporary, out->path)) return;
    int cause = errno;
    unlink(out->temporary);
    fail("cannot write %s: %s; any earlier file is intact; free some space or name another path", out->path,
         strerror(cause));
}

// Fails now if writing would fail later, so that no training is lost to a wrong path.
static inline void check_writable(const char *path) {
    AtomicFile probe;
    atomic_open(&probe, path);
    fclose(probe.file);
    unlink(probe.temporary);
}

// Whether two paths, either of which may be NULL, name one file.
static inline bool same_file(const char *a, const char *b) {
    struct stat first, second;
    if (!a || !b) return false;
    if (stat(a, &first) || stat(b, &second)) return !strcmp(a, b);
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

#endif
