// A data set: finds its IDX files in a folder, checks them against each other, and holds out validation images.
#ifndef MLPC_DATA_H
#define MLPC_DATA_H

#include "idx.h"
#include "random.h"

typedef struct {
    uint8_t *pixels; // (count,height,width)
    uint8_t *labels; // (count), or NULL
    int count, height, width;
    const uint8_t *device_pixels, *device_labels; // the CUDA trainer's copies
} Images;

typedef struct {
    Images train, test; // `test` is the held-out images under --val, and may be empty
    int classes;
    float mean;           // of pixel / 255 over the training images
    double squared_norm;  // the mean over training images of |pixel / 255 - mean|^2
    uint64_t fingerprint; // of the training images and labels, so that a checkpoint can tell other data
} Data;

HOST_DEVICE static inline int image_size(const Images *images) { return images->height * images->width; }

// Looks for <set>-<kind>-idx<N>-ubyte where the usual downloads and unpackers leave it.
static inline bool find_idx(char path[PATH_MAX], const char *folder, const char *set, int dimensions) {
    static const char *const SUBFOLDERS[] = {"", "raw/", "MNIST/raw/", "FashionMNIST/raw/"};
    char names[2][64];
    for (int dotted = 0; dotted < 2; dotted++)
        snprintf(names[dotted], sizeof names[0], "%s-%s%cidx%d-ubyte", set, dimensions == 3 ? "images" : "labels",
                 dotted ? '.' : '-', dimensions);
    for (int packed = 0; packed < 2; packed++)
        for (int sub = 0; sub < COUNT_OF(SUBFOLDERS); sub++)
            for (int nest = -1; nest < 2; nest++) // Kaggle puts each file in a folder of the same name
                for (int dotted = 0; dotted < 2; dotted++) {
                    struct stat status;
                    path[0] = 0;
                    append(path, PATH_MAX, "%s/%s%s%s%s%s", folder, SUBFOLDERS[sub], nest < 0 ? "" : names[nest],
                           nest < 0 ? "" : "/", names[dotted], packed ? ".gz" : "");
                    if (!stat(path, &status) && S_ISREG(status.st_mode)) return true;
                }
    path[0] = 0;
    append(path, PATH_MAX, "%s/%s", folder, names[0]);
    return false;
}

static inline Images read_images(const char *path) {
    Idx idx = read_idx(path, 3);
    Images images = {idx.bytes, NULL, idx.count, idx.height, idx.width, NULL, NULL};
    return images;
}

// `set` is "train" or "t10k". An optional set may be missing altogether, but not by half.
static inline Images read_set(const char *folder, const char *set, bool optional) {
    char images_path[PATH_MAX], labels_path[PATH_MAX];
    bool has_images = find_idx(images_path, folder, set, 3), has_labels = find_idx(labels_path, folder, set, 1);
    Images images = {NULL, NULL, 0, 0, 0, NULL, NULL};
    if (optional && !has_images && !has_labels) return images;
    if (!has_images || !has_labels)
        fail("cannot find %s (also tried .idx for -idx, .gz, a folder of that name, raw/ and MNIST/raw/); run "
             "`%s` to get MNIST, or name another folder with --data",
             has_images ? labels_path : images_path, prepro_command());
    Idx labels = read_idx(labels_path, 1);
    images = read_images(images_path);
    if (labels.count != images.count)
        fail("%s holds %d images but %s holds %d labels; use the two files of one data set", images_path, images.count,
             labels_path, labels.count);
    images.labels = labels.bytes;
    return images;
}

// Moves `count` training images to the test set. The draw ignores --seed, so that runs can be compared.
static inline void hold_out(Data *data, int count) {
    Images *train = &data->train, *held = &data->test;
    if (count >= train->count)
        fail_usage("--val %d leaves none of the %d training images to train on; hold out fewer", count, train->count);
    size_t size = (size_t)image_size(train);
    int total = train->count;
    *held = *train;
    held->pixels = ALLOCATE(uint8_t, count * size);
    held->labels = ALLOCATE(uint8_t, count);
    held->count = train->count = 0;
    for (int i = 0; i < total; i++) {
        Images *to = random_permutation(random_key(0, RANDOM_HOLD_OUT, 0), i, total) < count ? held : train;
        memmove(to->pixels + to->count * size, train->pixels + i * size, size);
        to->labels[to->count++] = train->labels[i];
    }
}

static inline void measure_training_set(Data *data) {
    const Images *train = &data->train;
    int size = image_size(train);
    double sum = 0, squares = 0;
    for (int i = 0; i < train->count; i++) {
        const uint8_t *image = train->pixels + (size_t)i * size;
        uint32_t image_sum = 0, image_squares = 0; // MAX_PIXELS * 255^2 fits
        for (int j = 0; j < size; j++) {
            image_sum += image[j];
            image_squares += (uint16_t)(image[j] * image[j]);
        }
        sum += image_sum;
        squares += image_squares;
        data->fingerprint =
            random_bits(data->fingerprint + train->labels[i], (uint64_t)image_sum << 32 | image_squares);
    }
    double mean = sum / 255 / size / train->count;
    data->mean = (float)mean;
    data->squared_norm = squares / 255 / 255 / train->count - size * mean * mean;
}

// Without `training`, the folder needs only its test set.
static inline Data load_data(const char *folder, int val, bool training) {
    Data data;
    memset(&data, 0, sizeof data);
    if (!val) data.test = read_set(folder, "t10k", true);
    if (training || !data.test.count) data.train = read_set(folder, "train", false);
    if (data.train.count && data.test.count &&
        (data.train.height != data.test.height || data.train.width != data.test.width))
        fail("%s has training images of %dx%d but test images of %dx%d; use the files of one data set", folder,
             data.train.height, data.train.width, data.test.height, data.test.width);
    if (val) hold_out(&data, val);
    for (int i = 0; i < data.train.count; i++) data.classes = max_int(data.classes, data.train.labels[i] + 1);
    for (int i = 0; i < data.test.count; i++) data.classes = max_int(data.classes, data.test.labels[i] + 1);
    if (data.train.count) measure_training_set(&data);
    return data;
}

static inline void free_images(Images *images) {
    free(images->pixels);
    free(images->labels);
}

#endif
