// The command line. One table drives parsing, --help, the banner, sweeps, and the settings stored in a checkpoint.
#ifndef MLPC_OPTIONS_H
#define MLPC_OPTIONS_H

#include "base.h"

#include <stddef.h>

enum { MAX_HIDDEN_LAYERS = 16, MAX_WIDTH = 65536, MAX_REPEATS = 16, MAX_LINE = 1024, UNSET = -1 };

enum { CONSTANT, LINEAR, COSINE };
enum { SGD, MOMENTUM, ADAM, ADAMW };
enum { NO_AUGMENT, AFFINE, ELASTIC };

// A new activation goes last in both of these lines, and into activation() and activation_slope() in each trainer.
enum { ACT_RELU, ACT_LEAKY_RELU, ACT_TANH, ACT_SIGMOID, ACT_GELU };
#define ACTIVATION_NAMES "relu|leaky_relu|tanh|sigmoid|gelu"

typedef struct {
    int count, width[MAX_HIDDEN_LAYERS];
} Widths;

typedef struct {
    int count;
    const char *text[MAX_REPEATS];
} Repeated;

// Everything that decides a run's result, given the data.
typedef struct {
    Widths hidden;
    int activation, batch, epochs, seed, schedule, warmup, optimizer, augment, basis, val;
    double lr, weight_decay, label_smoothing, dropout, distortion, fade, sharpen;
} Settings;

typedef struct {
    Settings settings;
    const char *data, *recipe, *save, *load, *checkpoint, *resume, *predict, *log, *layers, *normalize;
    int steps, engine, precision, jobs;
    Repeated sweeps, kernels;
    bool gpu; // whether this is the CUDA trainer
    bool json, check, help, list_kernels, device_info, profile;
    uint64_t given; // a bit for each row of FLAGS that was set by the user, a recipe or a checkpoint
    uint64_t typed; // those of them that the user set, or sweeps
} Options;

typedef enum { SWITCH, TEXT, TEXTS, INTEGER, REAL, CHOICE, WIDTHS } FlagKind;

typedef struct {
    const char *name;
    const char *value; // what --help shows; for a CHOICE, the choices in the order of their enum
    FlagKind kind;
    size_t offset;
    double low, high;
    const char *preset; // the default; NULL leaves a number UNSET
    const char *help;
} Flag;

#define AT(field) offsetof(Options, field)
// clang-format off
static const Flag FLAGS[] = {
    {"hidden", "N[,N...]", WIDTHS, AT(settings.hidden), 1, MAX_WIDTH, "256", "widths of the hidden layers"},
    {"activation", ACTIVATION_NAMES, CHOICE, AT(settings.activation), 0, 0, "relu", "after each hidden layer"},
    {"batch", "N", INTEGER, AT(settings.batch), 1, 65536, "32", "images a step"},
    {"epochs", "N", INTEGER, AT(settings.epochs), 0, 1e6, "3", "passes over the training images"},
    {"seed", "N", INTEGER, AT(settings.seed), 0, INT_MAX, "1", "decides the weights, the order and the distortions"},
    {"optimizer", "sgd|momentum|adam|adamw", CHOICE, AT(settings.optimizer), 0, 0, "sgd", "as PyTorch defines them"},
    {"lr", "X", REAL, AT(settings.lr), 0, 1e30, NULL, "peak learning rate (default: from the other settings and the data)"},
    {"schedule", "constant|linear|cosine", CHOICE, AT(settings.schedule), 0, 0, "linear", "how the rate falls to 0"},
    {"warmup", "N", INTEGER, AT(settings.warmup), 0, 1e9, "0", "steps over which the rate first rises"},
    {"weight-decay", "X", REAL, AT(settings.weight_decay), 0, 1000, "0", "applies to every parameter"},
    {"label-smoothing", "X", REAL, AT(settings.label_smoothing), 0, 1, "0.1", "share of a target spread evenly"},
    {"dropout", "P", REAL, AT(settings.dropout), 0, 0.99, "0", "share of hidden units that a step leaves out"},
    {"augment", "none|affine|elastic", CHOICE, AT(settings.augment), 0, 0, "none", "fresh distortions each epoch"},
    {"distortion", "X", REAL, AT(settings.distortion), 0, 4, "1", "scales the distortions of --augment"},
    {"fade", "X", REAL, AT(settings.fade), 0, 1, "0", "share of the distortion that the last epochs drop"},
    {"sharpen", "X", REAL, AT(settings.sharpen), 0, 4, "0", "contrast added to distorted images"},
    {"basis", "N", INTEGER, AT(settings.basis), 0, 4096, "0", "train on N cosine coefficients of an image; 0 is its pixels"},
    {"val", "N", INTEGER, AT(settings.val), 0, 1e9, "0", "hold out N training images, and report on them"},
    {"steps", "N", INTEGER, AT(steps), 0, INT_MAX, NULL, "stop at step N; the schedule is unchanged"},
    {"recipe", "98|99|99.5|best", TEXT, AT(recipe), 0, 0, NULL, "a named set of flags; other flags override it"},
    {"data", "DIR", TEXT, AT(data), 0, 0, "data/mnist", "folder of IDX files"},
    {"save", "FILE", TEXT, AT(save), 0, 0, NULL, "write the trained model, as safetensors"},
    {"load", "FILE", TEXT, AT(load), 0, 0, NULL, "start from a model; with --epochs 0, only evaluate it"},
    {"layers", "NAME,...", TEXT, AT(layers), 0, 0, NULL, "the order of a loaded model's layers, if their shapes leave it open"},
    {"normalize", "MEAN,STD", TEXT, AT(normalize), 0, 0, NULL, "a loaded model was trained after transforms.Normalize"},
    {"checkpoint", "FILE", TEXT, AT(checkpoint), 0, 0, NULL, "write the training state as it goes, and on Ctrl-C"},
    {"resume", "FILE", TEXT, AT(resume), 0, 0, NULL, "go on from a checkpoint, with its settings"},
    {"predict", "IDX", TEXT, AT(predict), 0, 0, NULL, "print index, class and probability of each image, as CSV"},
    {"sweep", "NAME=A,B,...", TEXTS, AT(sweeps), 0, 0, NULL, "train every combination; seed=1..20 is a range"},
    {"log", "FILE", TEXT, AT(log), 0, 0, NULL, "write CSV, a row an epoch"},
    {"json", "", SWITCH, AT(json), 0, 0, NULL, "print one JSON object a run, and nothing else"},
    {"check", "", SWITCH, AT(check), 0, 0, NULL, "check the loss and every gradient; do not train"},
    {"engine", "plain|cpu|layers|resident|nccl", CHOICE, AT(engine), 0, 0, NULL,
     "plain is the trainer's own step (default: the fastest that fits)"},
    {"help", "", SWITCH, AT(help), 0, 0, NULL, "print this"},
    // From here on, only the CUDA trainer's.
    {"precision", "fp32|tf32|fp16|bf16", CHOICE, AT(precision), 0, 0, NULL, "of matmul operands (default: fp16)"},
    {"kernel", "OP=NAME", TEXTS, AT(kernels), 0, 0, NULL, "train with another version of a kernel"},
    {"list-kernels", "", SWITCH, AT(list_kernels), 0, 0, NULL, "list the versions"},
    {"jobs", "N", INTEGER, AT(jobs), 1, 16, NULL, "runs of a sweep to train at once (default: as many as fit)"},
    {"profile", "", SWITCH, AT(profile), 0, 0, NULL, "show where a step's time goes; do not train"},
    {"device-info", "", SWITCH, AT(device_info), 0, 0, NULL, "describe the GPU and what it can run"},
};

static const char *const RECIPES[][2] = {
    {"98", "--basis 95 --hidden 512 --batch 400 --epochs 2 --optimizer adam --lr 0.04 --warmup 30"},
    {"99", "--basis 95 --hidden 1024 --batch 256 --epochs 9 --optimizer adamw --lr 0.018 --warmup 150 "
           "--weight-decay 0.01 --augment affine --distortion 1.4 --fade 0.5"},
    {"99.5", "--basis 192 --hidden 1024,512,256 --batch 1024 --epochs 140 --optimizer adamw --lr 0.003 --warmup 300 "
             "--weight-decay 0.03 --augment elastic --distortion 1.5 --fade 0.85 --sharpen 0.6"},
    {"best", "--hidden 2048,1024,512 --batch 1024 --epochs 1080 --optimizer adamw --lr 0.0013 --warmup 300 "
             "--weight-decay 0.03 --augment elastic --distortion 1.7 --fade 0.85 --sharpen 0.6"},
};
// clang-format on

static const Flag *const FLAGS_END = &FLAGS[COUNT_OF(FLAGS)];

static inline bool is_setting(const Flag *flag) { return flag->offset < sizeof(Settings); }

static inline const Flag *find_flag(const char *name, size_t length) {
    for (const Flag *flag = FLAGS; flag < FLAGS_END; flag++) {
        if (strlen(flag->name) == length && !strncmp(flag->name, name, length)) return flag;
    }
    return NULL;
}
static inline const Flag *flag_named(const char *name) { return find_flag(name, strlen(name)); }
static inline bool is_gpu_flag(const Flag *flag) { return flag >= flag_named("precision"); }
static inline uint64_t flag_bit(const Flag *flag) { return (uint64_t)1 << (flag - FLAGS); }
static inline bool was_given(const Options *o, const char *name) { return o->given & flag_bit(flag_named(name)); }
static inline bool was_typed(const Options *o, const char *name) { return o->typed & flag_bit(flag_named(name)); }

// ---- One value, from text and back ----

// Choice number `index` of a flag: its start, or NULL past the last. It ends at a '|' or at the end of the string.
static inline const char *choice_of(const Flag *flag, int index) {
    const char *choice = flag->value;
    for (; choice && index > 0; index--) choice = strchr(choice, '|') ? strchr(choice, '|') + 1 : NULL;
    return choice;
}

static inline double parse_number(const Flag *flag, const char *text, size_t length) {
    char *end;
    double value = flag->kind == REAL ? strtod(text, &end) : (double)strtoll(text, &end, 10);
    if (length == 0 || end != text + length || !(value >= flag->low && value <= flag->high))
        fail_usage("--%s takes a %s from %.10g to %.10g, not '%.*s'", flag->name,
                   flag->kind == REAL ? "number" : "whole number", flag->low, flag->high, (int)length, text);
    return value;
}

// Its number, or UNSET.
static inline int find_choice(const Flag *flag, const char *text) {
    const char *choice;
    for (int i = 0; (choice = choice_of(flag, i)) != NULL; i++)
        if (strcspn(choice, "|") == strlen(text) && !strncmp(choice, text, strlen(text))) return i;
    return UNSET;
}

static inline int parse_choice(const Flag *flag, const char *text) {
    if (find_choice(flag, text) == UNSET) fail_usage("--%s takes %s, not '%s'", flag->name, flag->value, text);
    return find_choice(flag, text);
}

static inline void append_choice(char *text, size_t size, const Flag *flag, int index) {
    append(text, size, "%.*s", (int)strcspn(choice_of(flag, index), "|"), choice_of(flag, index));
}

static inline Widths parse_widths(const Flag *flag, const char *text) {
    Widths widths = {0, {0}};
    do {
        if (widths.count == MAX_HIDDEN_LAYERS) fail_usage("--hidden takes at most %d layers", MAX_HIDDEN_LAYERS);
        size_t length = strcspn(text, ",");
        widths.width[widths.count++] = (int)parse_number(flag, text, length);
        text += length;
    } while (*text++);
    return widths;
}

static inline void set_flag(Options *options, const Flag *flag, const char *text) {
    void *field = (char *)options + flag->offset;
    Repeated *repeated = (Repeated *)field;
    switch (flag->kind) {
    case SWITCH: *(bool *)field = true; break;
    case TEXT: *(const char **)field = text; break;
    case INTEGER: *(int *)field = (int)parse_number(flag, text, strlen(text)); break;
    case REAL: *(double *)field = parse_number(flag, text, strlen(text)); break;
    case CHOICE: *(int *)field = parse_choice(flag, text); break;
    case WIDTHS: *(Widths *)field = parse_widths(flag, text); break;
    case TEXTS:
        if (repeated->count == MAX_REPEATS) fail_usage("give --%s at most %d times", flag->name, MAX_REPEATS);
        repeated->text[repeated->count++] = text;
    }
    options->given |= flag_bit(flag);
}

// Appends a setting's value, in a form that parses back to exactly that value.
static inline void append_value(char line[MAX_LINE], const Options *options, const Flag *flag) {
    const void *field = (const char *)options + flag->offset;
    if (flag->kind == INTEGER) append(line, MAX_LINE, "%d", *(const int *)field);
    if (flag->kind == REAL) {
        char digits[32];
        snprintf(digits, sizeof digits, "%.15g", *(const double *)field);
        append(line, MAX_LINE, "%.*g", strtod(digits, NULL) == *(const double *)field ? 15 : 17,
               *(const double *)field);
    }
    if (flag->kind == CHOICE) append_choice(line, MAX_LINE, flag, *(const int *)field);
    for (int i = 0; flag->kind == WIDTHS && i < ((const Widths *)field)->count; i++)
        append(line, MAX_LINE, "%s%d", i ? "," : "", ((const Widths *)field)->width[i]);
}

typedef struct {
    int channels;
    double values[6]; // the means, then the standard deviations
} Normalization;

static inline Normalization parse_normalization(const char *text) {
    Normalization found = {0, {0}};
    const char *at = text;
    char *end;
    int count = 0;
    bool sound = true;
    do {
        found.values[count] = strtod(at, &end);
        sound &= end != at && fabs(found.values[count]) < 1e6;
        at = end + 1;
    } while (++count < COUNT_OF(found.values) && *end == ',');
    found.channels = count / 2;
    for (int i = found.channels; i < count; i++) sound &= found.values[i] > 1e-6;
    if (!sound || *end || (count != 2 && count != 6))
        fail_usage("--normalize takes MEAN,STD, as in 0.1307,0.3081, or three means and three STDs, not '%s'", text);
    return found;
}

// ---- All the settings, from text and back ----

static inline bool is_default(const Options *options, const Flag *flag) {
    char value[MAX_LINE] = "";
    append_value(value, options, flag);
    return flag->preset && !strcmp(value, flag->preset);
}

// Checkpoints of format version 1 do not know these.
static inline bool is_newer_setting(const Flag *flag) {
    return flag == flag_named("activation") || flag == flag_named("dropout") || flag == flag_named("basis");
}

// "--hidden 256 --batch 32 ...": the flags that repeat this run. Newer ones are left out while at their defaults.
static inline void format_settings(char line[MAX_LINE], const Options *options) {
    line[0] = 0;
    for (const Flag *flag = FLAGS; is_setting(flag); flag++) {
        if (is_newer_setting(flag) && is_default(options, flag)) continue;
        append(line, MAX_LINE, "%s--%s ", flag > FLAGS ? " " : "", flag->name);
        append_value(line, options, flag);
    }
}

// Takes the settings in such a line, except those already given. False if it is not such a line.
static inline bool adopt_settings(Options *options, const char *line) {
    char name[32], value[256];
    for (int used; *line; line += used) {
        const Flag *flag = sscanf(line, " --%31s %255s%n", name, value, &used) == 2 ? flag_named(name) : NULL;
        if (!flag || !is_setting(flag)) return false;
        if (!was_given(options, name)) set_flag(options, flag, value);
    }
    return true;
}

static inline const char *recipe_flags(const char *name) {
    return RECIPES[parse_choice(flag_named("recipe"), name)][1];
}

// ---- The command line ----

static inline void print_help(const char *program, bool gpu) {
    printf("usage: %s [--flag value]...\nTrains a multilayer perceptron on MNIST, or on any images in IDX files.\n\n",
           program);
    for (const Flag *flag = FLAGS; flag < FLAGS_END; flag++) {
        if (is_gpu_flag(flag) && !gpu) break;
        int width = printf("  --%s %s", flag->name, flag->value);
        printf("%s%*s%s", width > 36 ? "\n" : "", width > 36 ? 37 : 37 - width, "", flag->help);
        if (flag->preset) printf(" (default: %s)", flag->preset);
        putchar('\n');
    }
    printf("\nRecipes:\n");
    for (int i = 0; i < COUNT_OF(RECIPES); i++) printf("  %-5s %s\n", RECIPES[i][0], RECIPES[i][1]);
    printf("\nExit codes: 0 done, 1 failed, 2 bad usage.\n");
}

static inline void check_combinations(const Options *options) {
    static const char *const EXCLUSIVE[][2] = {
        {"load", "resume"},   {"json", "predict"},       {"sweep", "save"},      {"sweep", "checkpoint"},
        {"sweep", "resume"},  {"sweep", "predict"},      {"sweep", "log"},       {"sweep", "check"},
        {"sweep", "profile"}, {"check", "save"},         {"check", "predict"},   {"check", "checkpoint"},
        {"check", "log"},     {"check", "profile"},      {"profile", "save"},    {"profile", "log"},
        {"profile", "json"},  {"profile", "checkpoint"}, {"profile", "predict"},
    };
    for (int i = 0; i < COUNT_OF(EXCLUSIVE); i++)
        if (was_given(options, EXCLUSIVE[i][0]) && was_given(options, EXCLUSIVE[i][1]))
            fail_usage("--%s and --%s do not go together; drop one", EXCLUSIVE[i][0], EXCLUSIVE[i][1]);
    if ((options->layers || options->normalize) && !options->load)
        fail_usage("--%s describes a loaded model; add --load, or drop it", options->layers ? "layers" : "normalize");
    if (options->normalize) parse_normalization(options->normalize);
    if (options->jobs > 1 && !options->sweeps.count) fail_usage("--jobs does nothing without --sweep; drop it");
}

static inline Options default_options(void) {
    Options options;
    memset(&options, 0, sizeof options);
    options.settings.lr = options.steps = options.engine = options.precision = options.jobs = UNSET;
    for (const Flag *flag = FLAGS; flag < FLAGS_END; flag++) {
        if (flag->preset) set_flag(&options, flag, flag->preset);
    }
    options.given = 0;
    return options;
}

static inline Options parse_options(int argc, char **argv, bool gpu) {
    Options options = default_options();
    for (int i = 1; i < argc; i++) {
        const char *word = strcmp(argv[i], "-h") ? argv[i] : "--help", *value = strchr(word, '=');
        const Flag *flag = strncmp(word, "--", 2) ? NULL : find_flag(word + 2, strcspn(word + 2, "="));
        if (!flag) fail_usage("unknown flag '%s'; `%s --help` lists the flags", word, argv[0]);
        if (is_gpu_flag(flag) && !gpu) fail_usage("--%s is for the GPU; drop it, or use ./train_mlp", flag->name);
        if (flag->kind == SWITCH && value) fail_usage("--%s takes no value", flag->name);
        if (value) value++;
        else if (flag->kind != SWITCH && i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0) value = argv[++i];
        if (flag->kind != SWITCH && (!value || !*value)) fail_usage("--%s needs a value: %s", flag->name, flag->value);
        set_flag(&options, flag, value);
    }
    if (options.help) {
        print_help(argv[0], gpu);
        exit(0);
    }
    options.gpu = gpu;
    options.typed = options.given;
    check_combinations(&options);
    if (options.load && options.predict && !options.recipe && !was_given(&options, "epochs"))
        options.settings.epochs = 0;
    if (options.recipe) adopt_settings(&options, recipe_flags(options.recipe));
    return options;
}

#endif
