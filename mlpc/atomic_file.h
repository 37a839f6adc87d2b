// Replaces a file all at once, by writing under another name and renaming. A kill or a full disk leaves the old one.
#ifndef MLPC_ATOMIC_FILE_H
#define MLPC_ATOMIC_FILE_H

#include "base.h"

#include <libgen.h>
#include <sys/stat.h>

typedef struct {
    FILE *file;
    char path[PATH_MAX], temporary[PATH_MAX + 32];
} AtomicFile;

// An absolute path without links, also for a file that does not exist yet.
static inline void resolve_path(char resolved[PATH_MAX], const char *path) {
    char copy[PATH_MAX];
    if (realpath(path, resolved)) return;
    snprintf(copy, sizeof copy, "%s", path);
    const char *slash = strrchr(path, '/');
    if (realpath(dirname(copy), resolved) && !(slash && !slash[1]))
        append(resolved, PATH_MAX, "/%s", slash ? slash + 1 : path);
    else snprintf(resolved, PATH_MAX, "%s", path);
}

static inline void atomic_open(AtomicFile *out, const char *path) {
    struct stat status;
    resolve_path(out->path, path); // a link stays a link
    bool exists = !stat(out->path, &status);
    if (exists && !S_ISREG(status.st_mode)) fail("cannot write %s: it is a folder or a device; name a file", path);
    snprintf(out->temporary, sizeof out->temporary, "%s.%d.partial", out->path, (int)getpid());
    out->file = exists && access(out->path, W_OK) ? NULL : fopen(out->temporary, "wb");
    if (!out->file) fail("cannot write %s: %s; name a file in a folder that you can write to", path, strerror(errno));
    if (exists) fchmod(fileno(out->file), status.st_mode & 0777); // a private file stays private
}

// Renames a file to NAME.old, or NAME.old1 and so on if that is taken, and says so.
static inline bool move_aside(const char *path) {
    struct stat status;
    char real[PATH_MAX], old[PATH_MAX + 32];
    resolve_path(real, path);
    snprintf(old, sizeof old, "%s.old", real);
    for (int number = 1; !lstat(old, &status); number++) snprintf(old, sizeof old, "%s.old%d", real, number);
    if (rename(real, old)) return errno == ENOENT;
    fprintf(stderr, "warning: the earlier file is kept as %s\n", old);
    return true;
}

static inline void atomic_commit(AtomicFile *out, bool keep_old) {
    bool written = !fflush(out->file) && !ferror(out->file) && !fsync(fileno(out->file));
    if (!fclose(out->file) && written && (!keep_old || move_aside(out->path)) && !rename(out->temporary, out->path))
        return;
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
    if (!stat(a, &first) && !stat(b, &second)) return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
    char paths[2][PATH_MAX];
    resolve_path(paths[0], a);
    resolve_path(paths[1], b);
    return !strcmp(paths[0], paths[1]);
}

#endif
