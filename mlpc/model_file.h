// Models and checkpoints, both as safetensors. docs/reference.md describes the two formats.
#ifndef MLPC_MODEL_FILE_H
#define MLPC_MODEL_FILE_H

#include "atomic_file.h"
#include "model.h"
#include "safetensors.h"

// A file gets the lowest version whose readers would read it rightly.
enum { NEWEST_FORMAT = 2 };

// How far a run has come. With the model and the settings, this is all of its state.
typedef struct {
    int step;
    int loss_count;  // images trained on in the current epoch
    double loss_sum; // their losses
    double train_ms;
} Progress;

typedef struct {
    Model model;
    Progress progress;
    char settings[MAX_LINE];
    uint64_t fingerprint; // of the training data
    int version;          // the format version that the settings need
} Checkpoint;

// In a checkpoint each tensor appears under these prefixes, for the parameters and for each moment kept.
static const char *const PREFIXES[] = {"params.", "moment1.", "moment2."};

// Makes the model take pixel / 255 - mean and give the same outputs: W (x - m) + b = W (x - m') + (b + (m' - m) W 1).
static inline void change_mean(Model *model, float mean) {
    const Shape *shape = &model->shape;
    for (int n = 0; n < shape->width[1]; n++) {
        double row_sum = 0;
        for (int k = 0; k < shape->width[0]; k++) row_sum += model->params[n * shape->width[0] + k];
        model->params[shape->bias[0] + n] += (float)(((double)mean - model->mean) * row_sum);
    }
    model->mean = mean;
}

static inline Model copy_parameters(const Model *model) {
    Model copy = {model->shape, ALLOCATE(float, model->shape.size), {NULL, NULL}, model->mean, model->activation};
    memcpy(copy.params, model->params, (size_t)model->shape.size * sizeof(float));
    return copy;
}

// ---- Writing ----

static inline void write_model(const char *path, const Model *model, const char *metadata, bool prefixed) {
    const float *buffers[] = {model->params, model->moments[0], model->moments[1]}, *values[MAX_STORED];
    Stored stored[MAX_STORED];
    int count = 0;
    for (int b = 0; b < 3 && buffers[b]; b++)
        for (int t = 0; t < tensor_count(&model->shape); t++, count++) {
            Tensor tensor = tensor_at(&model->shape, t);
            Stored entry = {"", tensor.is_bias ? 1 : 2, {(uint64_t)tensor.rows, (uint64_t)tensor.cols}, 0, 0};
            append(entry.name, sizeof entry.name, "%s%s", prefixed ? PREFIXES[b] : "", tensor.name);
            stored[count] = entry;
            values[count] = buffers[b] + tensor.offset;
        }
    AtomicFile out;
    atomic_open(&out, path);
    safetensors_write(out.file, metadata, stored, values, count);
    atomic_commit(&out);
}

static inline void begin_metadata(char *text, size_t size, const char *kind, const Model *model, int version) {
    append(text, size, "\"mlpc_kind\":\"%s\",\"mlpc_version\":\"%d\"", kind,
           model->activation == ACT_RELU ? version : 2);
    if (model->activation == ACT_RELU) return;
    append(text, size, ",\"activation\":\"");
    append_choice(text, size, flag_named("activation"), model->activation);
    append(text, size, "\"");
}

// The file's network takes pixel / 255, because other loaders would not know to subtract a mean.
static inline void save_model(const char *path, const Model *model) {
    Model folded = copy_parameters(model);
    change_mean(&folded, 0);
    char metadata[MAX_LINE] = "";
    begin_metadata(metadata, sizeof metadata, "model", model, 1);
    write_model(path, &folded, metadata, false);
    free_model(&folded);
}

static inline void save_checkpoint(const char *path, const Checkpoint *c) {
    char metadata[2 * MAX_LINE] = "";
    begin_metadata(metadata, sizeof metadata, "checkpoint", &c->model, c->version);
    append(metadata, sizeof metadata, ",\"settings\":\"%s\",\"data\":\"%016llx\",\"mean\":\"%.9g\"", c->settings,
           (unsigned long long)c->fingerprint, (double)c->model.mean);
    append(metadata, sizeof metadata, ",\"step\":\"%d\",\"loss_count\":\"%d\",\"loss_sum\":\"%.17g\"", c->progress.step,
           c->progress.loss_count, c->progress.loss_sum);
    append(metadata, sizeof metadata, ",\"train_ms\":\"%.17g\"", c->progress.train_ms);
    write_model(path, &c->model, metadata, true);
}

// ---- Reading ----

// A file without our metadata, such as PyTorch's, is a model.
static inline void open_model_file(Safetensors *file, const char *path, bool want_checkpoint) {
    char kind[32], version[32];
    safetensors_open(file, path);
    safetensors_metadata(file, "mlpc_kind", kind, sizeof kind);
    safetensors_metadata(file, "mlpc_version", version, sizeof version);
    if (version[0] && (version[1] || version[0] < '1' || version[0] > '0' + NEWEST_FORMAT))
        fail("%s has format version %s, and this program reads up to version %d; update it", path, version,
             NEWEST_FORMAT);
    if (!strcmp(kind, "checkpoint") != want_checkpoint)
        fail("%s is %s checkpoint; open it with %s", path, want_checkpoint ? "not a" : "a",
             want_checkpoint ? "--load" : "--resume");
}

static inline const Stored *find_layer_tensor(const Safetensors *file, const char *prefix, int number, bool is_bias) {
    char name[MAX_NAME];
    snprintf(name, sizeof name, "%s%d.%s", prefix, number, is_bias ? "bias" : "weight");
    return safetensors_find(file, name);
}

// The layers' numbers need only rise, so a Sequential may hold Flatten and Dropout too.
static inline Shape find_layers(const Safetensors *file, const char *prefix, int numbers[MAX_LAYERS]) {
    Shape shape = {0, {0}, {0}, {0}, 0};
    for (int number = 0; number < 8 * MAX_LAYERS && shape.layers < MAX_LAYERS; number++) {
        const Stored *weight = find_layer_tensor(file, prefix, number, false);
        if (!weight) continue;
        if (weight->rank != 2 || weight->shape[0] > MAX_WIDTH || weight->shape[1] > MAX_WIDTH)
            fail("%s: '%s' is not a matrix of at most %d a side; only Linear layers can be loaded", file->path,
                 weight->name, MAX_WIDTH);
        if (shape.layers == 0) shape.width[0] = (int)weight->shape[1];
        numbers[shape.layers++] = number;
        shape.width[shape.layers] = (int)weight->shape[0];
    }
    if (shape.layers < 2 || classes_of(&shape) > MAX_CLASSES || count_parameters(&shape) > MAX_PARAMETERS)
        fail("%s does not hold 0.weight, 0.bias, 2.weight, ... of 2 to %d layers and at most %d classes; save the "
             "state_dict of a torch.nn.Sequential(Linear, ReLU, Linear, ...)",
             file->path, MAX_LAYERS, MAX_CLASSES);
    place_tensors(&shape);
    return shape;
}

static inline float *read_buffer(const Safetensors *file, const char *prefix, const Shape *shape, const int *numbers) {
    const Stored *stored[2 * MAX_LAYERS];
    int count = tensor_count(shape);
    for (int t = 0; t < count; t++) {
        Tensor tensor = tensor_at(shape, t);
        stored[t] = find_layer_tensor(file, prefix, numbers[t / 2], tensor.is_bias);
        if (!stored[t] || (int)stored[t]->shape[0] != tensor.rows || (int)stored[t]->shape[1] != tensor.cols)
            fail("%s: layer %d needs a %s of %dx%d to fit its neighbours; save Linear layers with biases", file->path,
                 numbers[t / 2], tensor.is_bias ? "bias" : "weight", tensor.rows, tensor.cols);
    }
    float *buffer = ALLOCATE(float, shape->size);
    for (int t = 0; t < count; t++) safetensors_read(file, stored[t], buffer + tensor_at(shape, t).offset);
    if (!all_finite(buffer, shape->size)) fail("%s holds NaN or infinity; train the model again", file->path);
    return buffer;
}

// Our files name any activation but ReLU. Other programs' files name none.
static inline int read_activation(Safetensors *file) {
    char name[64], kind[32];
    safetensors_metadata(file, "activation", name, sizeof name);
    safetensors_metadata(file, "mlpc_kind", kind, sizeof kind);
    if (!kind[0]) return UNSET;
    int activation = name[0] ? find_choice(flag_named("activation"), name) : ACT_RELU;
    if (activation == UNSET)
        fail("%s uses the activation '%s', and this program has " ACTIVATION_NAMES "; use the one that wrote it",
             file->path, name);
    return activation;
}

static inline Model read_model(Safetensors *file, bool prefixed) {
    int numbers[MAX_LAYERS], buffers = 1;
    const char *prefix = prefixed ? PREFIXES[0] : "";
    Model model = {find_layers(file, prefix, numbers), NULL, {NULL, NULL}, 0, read_activation(file)};
    model.params = read_buffer(file, prefix, &model.shape, numbers);
    for (; prefixed && buffers < 3 && find_layer_tensor(file, PREFIXES[buffers], 0, false); buffers++)
        model.moments[buffers - 1] = read_buffer(file, PREFIXES[buffers], &model.shape, numbers);
    if (file->count != buffers * tensor_count(&model.shape))
        fail("%s holds tensors besides those of its %d Linear layers; only a plain MLP can be loaded", file->path,
             model.shape.layers);
    return model;
}

static inline Model load_model(const char *path) {
    Safetensors file;
    open_model_file(&file, path, false);
    Model model = read_model(&file, false);
    safetensors_close(&file);
    return model;
}

static inline double metadata_number(Safetensors *file, const char *key, double high) {
    char text[64], *end;
    safetensors_metadata(file, key, text, sizeof text);
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= high))
        fail("%s is damaged: its '%s' is missing or out of range; use an earlier checkpoint", file->path, key);
    return value;
}

static inline Checkpoint load_checkpoint(const char *path) {
    Safetensors file;
    Checkpoint c;
    memset(&c, 0, sizeof c);
    char fingerprint[32];
    open_model_file(&file, path, true);
    c.model = read_model(&file, true);
    c.model.mean = (float)metadata_number(&file, "mean", 1);
    c.progress.step = (int)metadata_number(&file, "step", INT_MAX);
    c.progress.loss_count = (int)metadata_number(&file, "loss_count", 1e9);
    c.progress.loss_sum = metadata_number(&file, "loss_sum", 1e300);
    c.progress.train_ms = metadata_number(&file, "train_ms", 1e300);
    safetensors_metadata(&file, "settings", c.settings, sizeof c.settings);
    safetensors_metadata(&file, "data", fingerprint, sizeof fingerprint);
    c.fingerprint = strtoull(fingerprint, NULL, 16);
    safetensors_close(&file);
    return c;
}

#endif
