// What a command may write over. An output replaces a finished file of its own kind. Data is refused, and anything else
// is kept beside the new file.
#ifndef MLPC_OVERWRITE_H
#define MLPC_OVERWRITE_H

#include "atomic_file.h"
#include "options.h"

#define LOG_HEADER "epoch,steps,train_loss,test_loss,test_accuracy,train_ms\n"

typedef enum { NO_FILE, DATA_FILE, LOG_FILE, MODEL_FILE, FINISHED_CHECKPOINT, OTHER_FILE } FileKind;

// Which outputs must first move an existing file aside.
typedef struct {
    bool save, checkpoint, log;
} Keep;

// Judges by the first bytes, where this program writes what is looked for. `path` may be NULL.
static inline FileKind kind_of_file(const char *path) {
    struct stat status;
    if (!path || stat(path, &status) || !S_ISREG(status.st_mode) || status.st_size == 0) return NO_FILE;
    char start[256] = "";
    FILE *file = fopen(path, "rb");
    if (!file) return OTHER_FILE;
    size_t length = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    const char *json = start + sizeof(uint64_t);
    if (strstr(json, "\"mlpc_kind\":\"model\"")) return MODEL_FILE;
    if (strstr(json, "\"finished\":\"true\"")) return FINISHED_CHECKPOINT;
    bool is_idx = length > 4 && !start[0] && !start[1] && start[2] >= 8 && start[2] < 15;
    if (is_idx || !memcmp(start, "\x1f\x8b", 2)) return DATA_FILE;
    return strncmp(start, LOG_HEADER, strlen(LOG_HEADER)) ? OTHER_FILE : LOG_FILE;
}

// Fails now, before any training, if an output cannot or must not be written.
static inline Keep check_outputs(const Options *o) {
    char classes[PATH_MAX], preparation[PATH_MAX];
    snprintf(classes, sizeof classes, "%s/classes.txt", o->data);
    snprintf(preparation, sizeof preparation, "%s/preparation.txt", o->data);
    const char *files[] = {o->log, o->save, o->checkpoint, o->predict, o->load, o->resume, classes, preparation};
    for (int out = 0; out < 3; out++) {
        for (int i = out + 1; i < COUNT_OF(files); i++) {
            bool replaces_its_kind = out > 0 && i == out + 3; // --save over --load, --checkpoint over --resume
            if (!replaces_its_kind && same_file(files[out], files[i]))
                fail_usage("%s is named for two purposes, and would be overwritten; use two files", files[i]);
        }
        if (kind_of_file(files[out]) == DATA_FILE)
            fail_usage("%s holds data, and would be overwritten; name another file", files[out]);
    }
    if (o->save) check_writable(o->save);
    if (o->checkpoint) check_writable(o->checkpoint);

    FileKind save = kind_of_file(o->save), checkpoint = kind_of_file(o->checkpoint), log = kind_of_file(o->log);
    Keep keep;
    keep.save = save != NO_FILE && save != MODEL_FILE;
    keep.checkpoint =
        checkpoint != NO_FILE && checkpoint != FINISHED_CHECKPOINT && !same_file(o->checkpoint, o->resume);
    // An unfinished run's log goes with its checkpoint.
    keep.log = log == LOG_FILE ? keep.checkpoint && !o->resume : log != NO_FILE;
    return keep;
}

#endif
