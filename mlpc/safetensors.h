// The safetensors container: a little-endian 64-bit length, that many bytes of JSON, then the tensors' bytes.
// The JSON maps each tensor's name to {"dtype", "shape", "data_offsets"}, and "__metadata__" to an object of strings.
#ifndef MLPC_SAFETENSORS_H
#define MLPC_SAFETENSORS_H

#include "base.h"

#include <sys/stat.h>

enum { MAX_STORED = 128, MAX_NAME = 128, MAX_HEADER_BYTES = 16 << 20 };

typedef struct {
    char name[MAX_NAME];
    int rank;
    uint64_t shape[2], begin, end; // shape[1] is 1 for a vector; begin and end are offsets into the data
} Stored;

typedef struct {
    const char *path;
    FILE *file;
    char *header;
    const char *at, *metadata; // the parser's place in the header; where the metadata object starts, or NULL
    uint64_t data_start;
    int count;
    Stored tensors[MAX_STORED];
} Safetensors;

// ---- The JSON that a header uses ----

__attribute__((noreturn)) static inline void bad_header(const Safetensors *s, const char *expected) {
    fail("%s has a damaged header: expected %s at byte %ld; save or copy the file again", s->path, expected,
         (long)(s->at - s->header) + 8);
}

static inline bool json_accept(Safetensors *s, char c) {
    s->at += strspn(s->at, " \t\r\n");
    if (*s->at != c) return false;
    s->at++;
    return true;
}

static inline void json_expect(Safetensors *s, char c) {
    const char expected[] = {'\'', c, '\'', 0};
    if (!json_accept(s, c)) bad_header(s, expected);
}

// Steps to item `index` of a list or an object, or past its end.
static inline bool json_next(Safetensors *s, const char brackets[2], int index) {
    if (index == 0) json_expect(s, brackets[0]);
    if (json_accept(s, brackets[1])) return false;
    if (index > 0) json_expect(s, ',');
    return true;
}

// Keeps what fits. Escapes stay as written, since no name that we look for has one; control characters become '?'.
static inline void json_string(Safetensors *s, char *text, size_t size) {
    json_expect(s, '"');
    size_t length = 0;
    for (bool escaped = false; escaped || *s->at != '"'; s->at++) {
        if (!*s->at) bad_header(s, "the end of a string");
        escaped = !escaped && *s->at == '\\';
        if (length + 1 < size) text[length++] = (char)((unsigned char)*s->at < ' ' ? '?' : *s->at);
    }
    text[length] = 0;
    s->at++;
}

static inline bool json_next_key(Safetensors *s, int index, char key[MAX_NAME]) {
    if (!json_next(s, "{}", index)) return false;
    json_string(s, key, MAX_NAME);
    json_expect(s, ':');
    return true;
}

// Reads a list of whole numbers, keeps the first two, and returns how many there were.
static inline int json_numbers(Safetensors *s, uint64_t first_two[2]) {
    int count = 0;
    for (; json_next(s, "[]", count); count++) {
        s->at += strspn(s->at, " \t\r\n");
        size_t digits = strspn(s->at, "0123456789");
        if (digits == 0 || digits > 18) bad_header(s, "a whole number");
        if (count < 2) first_two[count] = strtoull(s->at, NULL, 10);
        s->at += digits;
    }
    return count;
}

// ---- Reading ----

// Copies the metadata's value for `wanted`, or an empty string.
static inline void safetensors_metadata(Safetensors *s, const char *wanted, char *value, size_t size) {
    char key[MAX_NAME], ignored[1];
    value[0] = 0;
    if (!s->metadata) return;
    s->at = s->metadata;
    for (int i = 0; json_next_key(s, i, key); i++)
        if (!strcmp(key, wanted)) json_string(s, value, size);
        else json_string(s, ignored, sizeof ignored);
}

static inline void parse_stored(Safetensors *s, Stored *tensor) {
    char key[MAX_NAME], dtype[16] = "";
    uint64_t offsets[2] = {0, 0};
    int offset_count = 0;
    tensor->shape[0] = tensor->shape[1] = 1;
    for (int i = 0; json_next_key(s, i, key); i++)
        if (!strcmp(key, "dtype")) json_string(s, dtype, sizeof dtype);
        else if (!strcmp(key, "shape")) tensor->rank = json_numbers(s, tensor->shape);
        else if (!strcmp(key, "data_offsets")) offset_count = json_numbers(s, offsets);
        else bad_header(s, "dtype, shape or data_offsets");
    if (offset_count != 2 || !dtype[0]) bad_header(s, "a dtype and two data_offsets");
    if (tensor->rank < 1 || tensor->rank > 2)
        fail("%s: tensor '%s' has %d dimensions; only Linear layers can be loaded", s->path, tensor->name,
             tensor->rank);
    if (strcmp(dtype, "F32") != 0)
        fail("%s: tensor '%s' is %s, not F32; save it after `model.float()`", s->path, tensor->name, dtype);
    tensor->begin = offsets[0];
    tensor->end = offsets[1];
    if (tensor->shape[0] - 1 >= INT_MAX || tensor->shape[1] - 1 >= INT_MAX || tensor->end < tensor->begin ||
        tensor->end - tensor->begin != tensor->shape[0] * tensor->shape[1] * sizeof(float))
        fail("%s: the shape of tensor '%s' is empty or disagrees with its offsets; save the file again", s->path,
             tensor->name);
}

// The tensors must cover the data exactly, in any order.
static inline void check_coverage(const Safetensors *s, uint64_t data_bytes) {
    uint64_t covered = 0;
    for (int placed = 0; placed < s->count; placed++) {
        int next = 0;
        while (next < s->count && s->tensors[next].begin != covered) next++;
        if (next == s->count) fail("%s: its tensors overlap or leave a gap; save the file again", s->path);
        covered = s->tensors[next].end;
    }
    if (covered != data_bytes)
        fail("%s is %s: its tensors need %llu bytes and it holds %llu; save or copy the file again", s->path,
             covered > data_bytes ? "truncated" : "too long", (unsigned long long)covered,
             (unsigned long long)data_bytes);
}

static inline void safetensors_open(Safetensors *s, const char *path) {
    struct stat status;
    memset(s, 0, sizeof *s);
    s->path = path;
    bool exists = !stat(path, &status);
    if (exists && !S_ISREG(status.st_mode)) fail("%s is not a regular file; name a .safetensors file", path);
    s->file = exists ? fopen(path, "rb") : NULL;
    if (!s->file) fail("cannot read %s: %s; check the path", path, strerror(errno));
    uint64_t length = 0, file_bytes = (uint64_t)status.st_size;
    bool has_length = fread(&length, sizeof length, 1, s->file) == 1;
    if (!memcmp(&length, "PK", 2) && length > MAX_HEADER_BYTES)
        fail("%s is a zip file, as torch.save writes; use safetensors.torch.save_file(model.state_dict(), ...)", path);
    if (!has_length || length > MAX_HEADER_BYTES || length + sizeof length > file_bytes)
        fail("%s is not a safetensors file, or is truncated; give a file from --save or --checkpoint", path);
    s->at = s->header = ALLOCATE(char, length + 1);
    s->data_start = sizeof length + length;
    if (fread(s->header, 1, length, s->file) != length) fail("cannot read %s; copy the file again", path);

    char key[MAX_NAME] = "";
    for (int i = 0; json_next_key(s, i, key); i++) {
        if (!strcmp(key, "__metadata__")) {
            s->metadata = s->at;
            safetensors_metadata(s, "", key, sizeof key); // steps over it
            continue;
        }
        if (s->count == MAX_STORED) fail("%s holds over %d tensors; only a plain MLP can be loaded", path, MAX_STORED);
        memcpy(s->tensors[s->count].name, key, sizeof key);
        parse_stored(s, &s->tensors[s->count++]);
    }
    s->at += strspn(s->at, " \t\r\n");
    if (s->at != s->header + length) bad_header(s, "the end of the header");
    check_coverage(s, file_bytes - s->data_start);
}

static inline const Stored *safetensors_find(const Safetensors *s, const char *name) {
    for (int i = 0; i < s->count; i++)
        if (!strcmp(s->tensors[i].name, name)) return &s->tensors[i];
    return NULL;
}

static inline void safetensors_read(const Safetensors *s, const Stored *tensor, float *values) {
    if (fseeko(s->file, (off_t)(s->data_start + tensor->begin), SEEK_SET) ||
        fread(values, tensor->end - tensor->begin, 1, s->file) != 1)
        fail("cannot read %s; copy the file again", s->path);
}

static inline void safetensors_close(Safetensors *s) {
    fclose(s->file);
    free(s->header);
}

// ---- Writing ----

// Writes tensors[i], whose offsets are ignored, from values[i]. `metadata` is the inside of a JSON object.
// The caller checks ferror(file).
static inline void safetensors_write(FILE *file, const char *metadata, const Stored *tensors,
                                     const float *const *values, int count) {
    char header[MAX_STORED * 256] = "";
    unsigned long long offset = 0;
    append(header, sizeof header, "{\"__metadata__\":{%s}", metadata);
    for (int i = 0; i < count; i++) {
        unsigned long long rows = tensors[i].shape[0], cols = tensors[i].shape[1], begin = offset;
        offset += rows * cols * sizeof(float);
        append(header, sizeof header, ",\"%s\":{\"dtype\":\"F32\",\"shape\":[%llu", tensors[i].name, rows);
        if (tensors[i].rank == 2) append(header, sizeof header, ",%llu", cols);
        append(header, sizeof header, "],\"data_offsets\":[%llu,%llu]}", begin, offset);
    }
    append(header, sizeof header, "}%*s", (int)(7 - strlen(header) % 8), ""); // to a multiple of 8 bytes
    uint64_t length = strlen(header);
    fwrite(&length, sizeof length, 1, file);
    fwrite(header, 1, length, file);
    for (int i = 0; i < count; i++) fwrite(values[i], sizeof(float), tensors[i].shape[0] * tensors[i].shape[1], file);
}

#endif
